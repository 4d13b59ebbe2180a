"""Hooks and webhooks, with receivers of our own on loopback."""

import json
import re
import socket
import sys
from pathlib import Path

from harness import LEAKBRAKE, hog, kinds, python, until


def changes(receiver, path):
    return [(notice["change"], notice["alert"]["level"]) for notice in receiver.got.get(path, [])]


def test_an_alert_fires_once_escalates_and_resolves_past_a_dead_receiver(bare, receiver):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        dead = f"http://127.0.0.1:{deaf.getsockname()[1]}/hush"
        bare.start_configured(f"[notify]; webhook = {dead}; webhook = {receiver.url}/admin{'x' * 300}")
        run = bare.run(f"--limit 20G --notify {dead} --notify {receiver.url}/hush", hog("-r 2 -m 120"))
        muted = bare.run(f"--limit 20G --notify {receiver.url}/muted", hog("-r 2 -m 120"))
        until(lambda: changes(receiver, "/hush") and changes(receiver, "/muted"))
        assert "hush" not in Path(f"/proc/{run.pid}/cmdline").read_text() + bare.ok("show", run.job_id, "--json")
        bare.http("POST", f"/api/v1/alerts/{bare.show(muted.job_id)['alerts'][0]['id']}/mute")
        for job in (run, muted):
            bare.ok("set", job.job_id, "--limit", "400M")
        run.says("is running short of time")
        bare.ok("set", run.job_id, "--limit", "20G")
        expected = [("raised", "warning"), ("escalated", "critical"), ("resolved", "critical")]
        until(lambda: len(changes(receiver, "/hush")) == 3 and len(changes(receiver, "/admin" + "x" * 300)) == 5)
        assert changes(receiver, "/hush") == expected and kinds(bare.show(run.job_id)).count("leak") == 1
        until(lambda: changes(receiver, "/muted") == [expected[0], expected[2]])
    assert "hush" not in run.err + bare.daemon.err


def test_a_hook_gets_the_details_and_no_shell_sees_them(bare, receiver):
    name = "$(touch pwned); <!channel>\x1b"
    hook = bare.directory / "a hook.py"
    hook.write_text(
        "import json, os, sys\n"
        "got = [sys.argv[1:], os.environ['LEAKBRAKE_JOB_NAME'], json.load(sys.stdin)]\n"
        "print(json.dumps(got), file=open('got', 'a'))"
    )
    bare.start_configured(f"[notify]; command = {sys.executable} '{hook}' $HOME >x; slack = {receiver.url}/slack")
    own = 'printf "%s\\n" "$LEAKBRAKE_CHANGE $LEAKBRAKE_JOB_NAME" >>own'
    flags = ["--name", name, "--limit", "20M", "--notify-command", own]
    job = bare.ok("watch", *flags, bare.start(*hog("-b 30")).ready_pid).strip()

    def lines(path):
        return until(
            lambda: (
                (f := bare.directory / path).exists() and f.read_text().splitlines()[1:] and f.read_text().splitlines()
            )
        )

    arguments, in_environment, notice = json.loads(lines("got")[0])
    assert (arguments, in_environment) == (["$HOME", ">x"], name.replace("\x1b", "\\x1b"))
    assert (notice["alert"]["job_id"], notice["alert"]["job_name"]) == (job, name)
    assert lines("own") == [f"raised {in_environment}", f"ended {in_environment}"]
    assert "&lt;!channel&gt;" in until(lambda: receiver.got.get("/slack"))[0]["text"]
    assert not (bare.directory / "pwned").exists()


def test_a_webhook_is_tried_again_and_outlives_run(site, receiver):
    receiver.refusals += [503, 429]
    assert site.run(f"--limit 20M --notify {receiver.url}/a", hog("-b 30")).finish() == 124
    until(lambda: ("ended", "critical") in changes(receiver, "/a"))
    assert changes(receiver, "/a")[0][0] == "raised"


def test_forgetting_a_job_closes_its_alerts(bare, receiver):
    bare.start_configured(f"[notify]; webhook = {receiver.url}/admin")
    run = bare.run(f"--limit 20M --on-limit alert --notify {receiver.url}/own", hog("-b 30"))
    run.says("has reached")
    bare.ok("forget", run.job_id)
    until(lambda: all(("ended", "critical") in changes(receiver, path) for path in ("/admin", "/own")))


def test_doctor_tries_every_receiver(bare, receiver):
    bare.start_configured(f"[notify]; webhook = {receiver.url}/admin; command = sh -c 'echo no pager && exit 3'")
    done = bare.call("doctor", "--test-notify", "--notify", f"{receiver.url}/own")
    assert done.returncode == 1 and done.stdout.count("a test notice was delivered") == 2
    assert "exited with status 3: no pager" in done.stdout and set(receiver.got) == {"/admin", "/own"}
    receiver.refusals += [404, 404]
    done = bare.call("doctor", "--test-notify", "--notify", f"{receiver.url}/hush")
    assert "status 404" in done.stdout and "hush" not in done.stdout + done.stderr


def test_an_alert_starts_a_line_of_its_own_beside_a_progress_bar(site):
    code = """
        import sys, time
        sys.stderr.write("\\r 40%|####      | 4/10")
        kept = bytearray(b"x" * (90 << 20))
        time.sleep(1000)
    """
    run = site.run("--limit 60M --report page.html", python(code))
    assert run.finish() == 124 and re.search(r"4/10\nleakbrake: ", run.err)
    assert run.job_id in (site.directory / "page.html").read_text()


def test_the_live_list_puts_the_urgent_first(site):
    calm, paused = site.run("", hog("")).job_id, site.run("--limit 20M --on-limit pause", hog("-b 30")).job_id
    site.start(LEAKBRAKE, "list", "--watch").says(rf"{paused} +paused.*\n{calm} .*\n\nID")
