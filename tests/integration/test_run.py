"""`run` is as transparent as env(1)."""

import json
import os
import signal
import subprocess

import pytest
from harness import LEAKBRAKE, MIB, alive, hog, python, until


@pytest.mark.parametrize("status", [0, 3, 124, 255])
def test_status_and_output_pass_through(site, status):
    done = site.call("run", "--", "sh", "-c", f"cat; exit {status}", input="some\ninput")
    assert (done.returncode, done.stdout) == (status, "some\ninput")


def test_death_by_signal_is_passed_on_as_one(site):
    assert site.call("run", "sh", "-c", "kill -INT $$").returncode == -signal.SIGINT


def test_options_end_at_the_command(site):
    assert site.ok("run", "printf", "%s,", "--limit", "", "a b") == "--limit,,a b,"


def test_commands_that_cannot_run_exit_as_in_a_shell_and_leave_no_job(site):
    (site.directory / "data").write_text("")
    missing, unfit = site.call("run", "no-such-program"), site.call("run", "./data")
    assert (missing.returncode, unfit.returncode) == (127, 126)
    assert "no-such-program" in missing.stderr
    assert site.json("list") == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--limit 16", "no unit"),
        ("--limit 16X", "unknown unit"),
        ("--limit 120%", "more than 100%"),
        ("--grace soon", "not a duration"),
        ("--on-leak kill", "not one of"),
        ("--checkpoint-signal KILL", "no program can handle"),
        ("--label oops", "KEY=VALUE"),
        ("--hard-limit", "needs a --limit"),
        ("--hard-limit --limit 1G --on-limit pause", "--on-limit pause"),
        ("--hard-limit --limit 1G --dry-run", "--dry-run"),
        ("--report no/such/dir/r.json", "No such file"),
        ("--restart -1", "whole number"),
        ("--frobnicate", "unknown option"),
    ],
)
def test_a_wrong_call_names_its_cause_and_runs_nothing(site, flags, cause):
    done = site.call("run", *flags.split(), "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr


def test_the_command_inherits_what_it_would_without_us(site):
    look = "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/$$/status; umask; ulimit -n; cat /proc/$$/oom_score_adj"
    direct = site.start("nohup", "sh", "-c", f"({look}) >direct 0<&-")
    direct.finish()
    wrapped = site.start("nohup", LEAKBRAKE, "run", "sh", "-c", f"({look}) >wrapped 0<&-")
    wrapped.finish()
    assert (site.directory / "wrapped").read_text() == (site.directory / "direct").read_text()


def test_a_closed_pipe_ends_the_job(site):
    shell = site.start("bash", "-c", f"{LEAKBRAKE} run yes | head -1; echo ${{PIPESTATUS[0]}}")
    assert (shell.finish(), shell.out) == (0, "y\n141\n")


def test_the_reader_sees_the_end_when_the_job_closes_its_output(site):
    run = site.run("", ["sh", "-c", "echo all; exec >&-; sleep 1000"], stdout=subprocess.PIPE)
    with run.stdout:
        assert run.stdout.read() == b"all\n"
    assert run.poll() is None


COUNTER = """
    import os, signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMIN + 1])
    print("ready", os.getpid())
    count = 0
    while signal.sigwait([signal.SIGRTMIN, signal.SIGRTMIN + 1]) == signal.SIGRTMIN:
        count += 1
    print("count", count)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(site, send):
    run = site.run("", python(COUNTER))  # real-time signals queue, so a second copy would be counted
    run.says("ready")
    send(run.pid, signal.SIGRTMIN)
    os.kill(run.pid, signal.SIGRTMIN + 1)
    assert run.says(r"count (\d+)")[1] == "1"


def test_the_job_and_its_limit_outlive_a_killed_run(site):
    run = site.run("--limit 60M", hog("-r 200 -w go"))
    job, pid = run.job_id, run.ready_pid
    run.kill()
    run.finish()
    assert alive(pid)
    (site.directory / "go").touch()
    assert site.call("wait", job).returncode == 124


def test_summary_and_report(site):
    run = site.run("--name fit --label team=a=b --limit 1.5g --report r.json", hog("-b 100 -w go -x"))
    site.wait_for(run.job_id, lambda job: (job["mem_bytes"] or 0) >= 100 * MIB)
    (site.directory / "go").touch()
    assert run.finish() == 0
    report = json.loads((site.directory / "r.json").read_text())
    assert (report["name"], report["state"], report["exit_code"]) == ("fit", "finished", 0)
    assert (report["labels"], report["limit_bytes"]) == ({"team": "a=b"}, 1536 * MIB)
    assert 100 * MIB <= report["peak_bytes"] < 120 * MIB
    outcome, figures, advice = run.err.splitlines()[-3:]
    assert "fit finished" in outcome and "Its peak was 10" in figures and "--limit 12" in advice


def test_what_the_command_leaves_behind_stays_watched(site):
    run = site.run("", ["sh", "-c", "setsid sleep 1000 >/dev/null & echo ready $!"])
    assert run.finish() == 0
    assert "left 1 process running" in run.err
    site.ok("stop", run.job_id)
    until(lambda: not alive(run.ready_pid))


def test_with_no_daemon_the_job_runs_anyway(bare):
    bare.env["LEAKBRAKE_SOCKET"] = str(bare.directory / "absent")
    done = bare.call("run", "--limit", "1G", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "unwatched" in done.stderr and "absent" in done.stderr


def test_a_proxy_setting_is_not_used(site):
    site.env["http_proxy"] = site.env["ALL_PROXY"] = f"http://127.0.0.1:{site.port}"
    assert "watching" in site.call("run", "true").stderr


def test_names_stay_text(site):
    name = "a/b %2F \x1b[2J\n'\"ü"
    run = site.start(LEAKBRAKE, "run", "--name", name, "true")
    assert run.finish() == 0
    assert site.show(name)["name"] == name
    for text in (run.err, site.ok("list"), site.ok("show", name), site.ok("list", "--json")):
        assert "\x1b" not in text and "[2J" in text
