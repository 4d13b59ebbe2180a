"""The configuration, and the terms that an administrator sets in it."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest
from harness import HOG, LEAKBRAKED, MIB, NOBODY, SOURCE, alive, as_nobody, hog, kinds, needs_root, python, until


def check(site, text, drop_ins=None):
    (site.directory / "conf.d").mkdir(exist_ok=True)
    for name, content in {"leakbrake.conf": text, **(drop_ins or {})}.items():
        (site.directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [LEAKBRAKED, "--config", "leakbrake.conf", "--check-config"]
    return subprocess.run(command, cwd=site.directory, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf[defaults]\r\nlimit = 300M\r\non_leak = pause\r\n",
        "[defaults]\nlimit = 300M\non_leak = pause".encode("utf-16"),
        "  [ Defaults ]  # mine\n\tLIMIT: '300 MiB' ; a third\n    On-Leak=\"Pause\"\n",
        "--limit = \u201c300m\u201d\non leak\u00a0= pause   # " + "x" * 500,
    ],
)
def test_it_is_read_as_people_type_it(bare, text):
    assert check(bare, text).returncode == 0
    bare.start_daemon("--config", "leakbrake.conf")
    job = bare.show(bare.run("", hog("")).job_id)
    assert (job["limit_bytes"], job["options"]["on_leak"]) == (300 * MIB, "pause")


def test_long_names_long_values_and_semicolons_stay_whole(bare):
    name, marker = "r" * 47 + " and more " * 9, "a ; b;c " + "x y " * 100 + "end"
    rules = [f'[adopt {name}{end}]\ncommand = "*{marker}{end}"  ; why\n' for end in ("1", "2;")]
    (bare.directory / "leakbrake.conf").write_text("".join(rules))
    bare.start_daemon("--config", "leakbrake.conf")
    bare.start(*python("import time; time.sleep(1000)"), marker + "2;")
    assert [job["rule"] for job in until(lambda: bare.json("list"))] == [name + "2;"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[defaults]\n\nmax_limt = 1G", ":3: [defaults] has no key 'max_limt'; the nearest is 'max_limit'"),
        ("[deamon]\nlisten = none", ":2: there is no section [deamon]; the nearest is [daemon]"),
        ("[daemon]\nkeep_jobs = 5", "put it under [history]"),
        ("[defaults]\nlimit = 16", ":2: limit: '16' has no unit"),
        ("[defaults]\nlimit 16G", ":2: this is neither"),
        ("[defaults] limit = 1G", ":1: a [section] needs a line of its own"),
        ("[daemon]\nstate_dir = here", ":2: state_dir: 'here' is not a full path"),
        ("[daemon]\nreserve = 90%", "more than half"),
        ("[daemon]\nlisten = anywhere", ":2: listen"),
        ("[defaults]\nlimit =", "has no value"),
        ("[user]\nlimit = 1G", "[user NAME]"),
        ("[user nobody-at-all]\nlimit = 1G", "there is no user called"),
        ("[adopt a]\nlimit = 1G", "needs a user, a command or a cgroup"),
        ("[quotas]\njobs_per_user = 1e9", "jobs_per_user"),
        ("[daemon]\nlisten = 192.0.2.1:80", "listen_beyond_loopback"),
        ("[notify]\nwebhook = ftp://host/secret", "not an address"),
    ],
)
def test_an_error_has_its_place_and_cause(bare, text, cause):
    done = check(bare, text)
    assert done.returncode == 1 and cause in done.stderr and "secret" not in done.stderr


def test_the_shipped_files_are_valid_with_every_example_turned_on(bare):
    lines = (SOURCE / "etc/leakbrake.conf").read_text().splitlines()
    text = "\n".join(line[1:] if line[:1] == "#" and line[1:2] != " " else line for line in lines)
    text = text.replace("students", "0").replace("ada", "0")
    done = check(bare, text, {"conf.d/a.conf": (SOURCE / "etc/alert-only.conf").read_text(), "conf.d/b.conf~": "junk"})
    assert "2 adoption rules, 3 receivers" in done.stdout, done.stderr


def test_a_reload_is_for_new_jobs_and_a_bad_one_changes_nothing(bare):
    bare.start_configured("[defaults]; limit = 300M")
    old = bare.run("", hog("-b 50"))
    old.says("ready")
    check(bare, "[defaults]\nlimit = 300M", {"conf.d/a.conf": "limit = 1G", "conf.d/b.conf": "limit = 20M"})
    bare.daemon.send_signal(signal.SIGHUP)
    bare.daemon.says("is reloaded")
    check(bare, "[defaults]\nlimit = lots")
    bare.daemon.send_signal(signal.SIGHUP)
    bare.daemon.says("running configuration is kept: leakbrake.conf:2")
    assert bare.show(bare.run("", hog("")).job_id)["limit_bytes"] == 20 * MIB
    assert bare.show(old.job_id)["limit_bytes"] == 300 * MIB and "reload was refused" in bare.call("doctor").stdout


def test_a_users_own_defaults_yield_to_the_command_line(site):
    path = site.directory / "leakbrake/leakbrake.conf"
    path.parent.mkdir()
    path.write_text("[defaults]\nlimit = 300M\ngrace = 7s\n")
    job = site.show(site.run("--limit 200M", hog("")).job_id)
    assert (job["limit_bytes"], job["options"]["grace_s"]) == (200 * MIB, 7)
    path.write_text("[defaults]\ngrase = 7s\n")
    done = site.call("run", "true")
    assert done.returncode == 125 and "the nearest is 'grace'" in done.stderr


@needs_root
def test_a_maximum_holds_whatever_the_job_asks_for(bare):
    bare.start_configured(
        f"[group {NOBODY}]; max_limit = 100M; max_grace = 1s; [user root]; max_limit = none; [defaults]; max_limit = 1M"
    )
    nobody = as_nobody(bare)
    run = bare.run("--limit 1G --on-limit alert --dry-run", ["./hog", "-r", "100", "-w", "go"], **nobody)
    run.says("gets less than it asked for.*The limit is at most 100 MiB")
    for change in ("--limit 101M", "--limit none", "--on-limit alert", "--dry-run", "--grace 1h"):
        assert "administrator" in bare.call("set", run.job_id, *change.split(), **nobody).stderr
    assert "administrator" in bare.call("forget", run.job_id, **nobody).stderr
    bare.ok("set", run.job_id, "--limit", "90M", **nobody)
    assert bare.json("set", run.job_id, "--limit", "150M")["limit_bytes"] == 150 * MIB
    (bare.directory / "go").touch()
    assert run.finish() == 124 and "its limit of 150 MiB" in run.err
    assert bare.show(bare.run("", hog("")).job_id)["limit_bytes"] is None


def test_a_rule_adopts_the_program_and_not_its_shell(bare):
    rule = f"command = *hog*{bare.directory}*; limit = 50M"
    bare.start_configured(
        f"[adopt look]; {rule}; command = *hog*{bare.directory}/look*; dry_run = yes; [adopt act]; {rule}"
    )
    spared = bare.start(*hog(f"-b 80 -p {bare.directory}/look"))
    shell = bare.start("sh", "-c", f"{HOG} -b 80 -p {bare.directory}/act; echo the shell went on")
    stranger = bare.start(*hog("-b 80"))
    shell.says("the shell went on")
    jobs = until(lambda: len(found := {job["rule"]: job for job in bare.json("list")}) == 2 and found)
    assert jobs["act"]["ended_by"] == "limit" and jobs["look"]["pid"] == spared.pid
    assert "terminate" in kinds(bare.wait_for(jobs["look"]["id"], lambda job: job["alerts"]))
    assert alive(spared.pid) and alive(stranger.pid)


@needs_root
def test_one_users_flood_does_not_blind_it_for_another(bare):
    bare.start_configured(
        "[quotas]; jobs_per_user = 2; processes_per_user = 6; connections_per_user = 20; requests_per_second = 20"
    )
    nobody = as_nobody(bare)
    crowd = bare.run("", ["sh", "-c", "for i in $(seq 20); do sleep 1000 & done; wait"], **nobody)
    crowd.says("Only 6 are counted")
    assert "too many processes" in bare.call("run", "true", **nobody).stderr
    bare.ok("forget", crowd.job_id)
    assert all(bare.run("", ["sleep", "1000"], **nobody).job_id for _ in range(2))
    assert "a user may have 2" in bare.call("run", "true", **nobody).stderr

    with ExitStack() as stack:
        os.seteuid(NOBODY)
        try:
            links = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(40)]
            for link in links:
                link.connect(str(bare.socket))
        finally:
            os.seteuid(0)
        assert links[-1].recv(1) == b""
        links[0].sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n" * 3000)
        assert bare.run("--limit 50M", hog("-r 100")).finish() == 124
        assert 0 < links[0].recv(1 << 24).count(b"200 OK") < 3000


@pytest.mark.parametrize(
    ("defaults", "event"), [("max_limit = 50M", "terminate"), ("limit = 50M; on_limit = alert", "alert")]
)
def test_a_rule_neither_loosens_nor_hardens_the_defaults(bare, defaults, event):
    limit = "500M" if event == "terminate" else "60M"
    bare.start_configured(f"[defaults]; {defaults}; [adopt a]; command = *hog*{bare.directory}*; limit = {limit}")
    bare.start(*hog(f"-b 80 -p {bare.directory}/a"))
    (job,) = until(lambda: bare.json("list"))
    answers = {"terminate", "alert"}
    assert answers & set(kinds(bare.wait_for(job["id"], lambda view: answers & set(kinds(view))))) == {event}


@needs_root
def test_a_groups_maximum_holds_for_a_caller_that_has_gone(bare):
    """A child connects and exits, and its parent sends the request."""
    bare.start_configured("[group 4242]; max_limit = 100M")
    code = f"""
        import json, os, socket, sys
        os.setgroups([*range(1000, 3000), 4242]), os.setgid({NOBODY}), os.setuid({NOBODY})
        link = socket.socket(socket.AF_UNIX)
        if not os.fork():
            link.connect("socket")
            os._exit(0)
        os.wait()
        body = json.dumps(dict(pid=os.getpid(), limit="1G"))
        lines = ["POST /api/v1/jobs HTTP/1.1", "Host: a", f"Content-Length: {{len(body)}}", "", body]
        link.sendall("\\r\\n".join(lines).encode())
        print(link.recv(12))
    """
    bare.directory.chmod(0o777)
    caller = bare.start(*python(code))
    assert caller.finish() == 0 and "201" in caller.out, caller.err
    assert [job["limit_bytes"] for job in bare.json("list")] == [100 * MIB]


@pytest.mark.parametrize("flags", ["", "--limit 1G", "--limit 10M --dry-run"])
@pytest.mark.parametrize("in_a_script", [False, True])
def test_registering_first_does_not_avoid_a_rules_limit(bare, flags, in_a_script):
    bare.start_configured(f"[adopt a]; command = *hog*{bare.directory}*; limit = 50M")
    command = hog(f"-b 80 -p {bare.directory}/a")
    run = bare.run(flags, ["sh", "-c", f"{' '.join(command)}; echo the script went on"] if in_a_script else command)
    assert run.finish() == (0 if in_a_script else 124)
    assert [job["limit_bytes"] for job in bare.json("list") if job["rule"] == "a"] == [50 * MIB]
