"""Hooks and webhooks, with receivers of our own on loopback."""

import json
import re
import socket
import sys
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from harness import LEAKBRAKE, MIB, hog, kinds, leaks_until_told, python, until


def changes(receiver, path):
    return [(notice["change"], notice["alert"]["level"]) for notice in receiver.got.get(path, [])]


@pytest.mark.long
def test_an_alert_fires_once_escalates_and_resolves_past_a_dead_receiver(bare, receiver):
    bare.simulate_clock()
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        dead = f"http://127.0.0.1:{deaf.getsockname()[1]}/hush"
        bare.start_configured(f"[notify]; webhook = {dead}; webhook = {receiver.url}/admin{'x' * 300}")
        run = bare.run(f"--no-probe --limit 20G --notify {dead} --notify {receiver.url}/hush", leaks_until_told(0.5))
        muted = bare.run(f"--no-probe --limit 20G --notify {receiver.url}/muted", leaks_until_told(0.5))
        until(lambda: changes(receiver, "/hush") and changes(receiver, "/muted"))
        assert "hush" not in Path(f"/proc/{run.pid}/cmdline").read_text() + bare.ok("show", run.job_id, "--json")
        bare.http("POST", f"/api/v1/alerts/{bare.show(muted.job_id)['alerts'][0]['id']}/mute")
        for job in (run, muted):
            bare.ok("set", job.job_id, "--limit", f"{bare.show(job.job_id)['mem_bytes'] + 100 * MIB}B")
        run.says("is running short of time")
        bare.ok("set", run.job_id, "--limit", "20G")
        (bare.directory / "enough").touch()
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


def test_a_receiver_that_asks_for_time_gets_it(site, receiver):
    """As a date, so that what is checked is the order of two moments and not how long anything took."""
    receiver.refusals.append(429)
    run = site.run(f"--limit 20M --notify {receiver.url}/a", hog("-r 100 -w go"))
    run.says("ready")
    ready_again = int(time.time()) + 8
    receiver.retry_after = formatdate(ready_again + 1, usegmt=True)
    (site.directory / "go").touch()
    until(lambda: changes(receiver, "/a"))
    assert receiver.times[1] >= ready_again


def test_notices_that_are_queued_at_a_stop_are_sent_by_the_next_daemon(bare, receiver):
    receiver.refusals.append(429)
    receiver.retry_after = "600"
    bare.start_configured(f"[notify]; webhook = {receiver.url}/hush", "--state-dir", "state")
    run = bare.run("--limit 20M", hog("-b 30"))
    assert run.finish() == 124
    until(lambda: receiver.times)
    for _ in range(2):
        bare.daemon.terminate()
        assert bare.daemon.finish() == 0
        bare.start_daemon("--config", "leakbrake.conf", "--state-dir", "state")
        until(lambda: ("ended", "critical") in changes(receiver, "/hush"))
    until(lambda: bare.http("GET", "/api/v1/machine")[1]["receivers"][0]["pending"] == 0)
    told = [(notice["alert"]["id"], notice["change"]) for notice in receiver.got["/hush"]]
    assert told[0][1] == "raised" and len(set(told)) == len(told)
    assert not any(b"hush" in path.read_bytes() for path in (bare.directory / "state").iterdir())


def test_a_name_calls_nobody_and_links_to_nothing_in_a_chat(site, receiver):
    name = "@channel,@here,[x](http://a)"
    site.run(f"--name {name} --limit 20M --notify slack+{receiver.url}/chat", hog("-b 30"))
    text = until(lambda: receiver.got.get("/chat"))[0]["text"]
    assert not re.search(r"@\w|\]\(", text) and name in text.replace("\u200b", "")


def test_a_job_that_was_ended_stays_in_the_metrics(site):
    ended, stopped = site.run("--name gone --limit 20M", hog("-b 30")), site.run("", hog(""))
    site.ok("stop", stopped.job_id)
    assert ended.finish() == 124
    (line,) = re.findall(r"(?m)^leakbrake_job_ended.*", site.http("GET", "/metrics")[1])
    assert f'job_id="{ended.job_id}",job_name="gone"' in line and line.endswith('reason="limit"} 1')
