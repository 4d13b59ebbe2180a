"""`why PID` and `--attach`: looking into a job that is already running."""

import ctypes
import json
import os
import platform
import re
import signal
import sys
import textwrap
from pathlib import Path

import pytest
from harness import LEAKBRAKE, MIB, NOBODY, as_nobody, hog, needs_root, state, until

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is entered")

LEAKS = """
    import os, subprocess, time, _posixsubprocess
    early = [b"e" * 1000 + bytes(1) for _ in range(40_000)]
    kept, original = [], _posixsubprocess.fork_exec
    print("ready", os.getpid())
    while True:
        kept.append(b"x" * 100_000 + bytes(1))  # LEAK
        if os.path.exists("look"):
            print("wrapped", _posixsubprocess.fork_exec is not original)
            os.remove("look")
        time.sleep(0.03)
"""


def start(site, code, *flags, **options):
    (site.directory / "train.py").write_text(code := textwrap.dedent(code))
    target = site.start(sys.executable, "-u", *flags, "train.py", **options)
    target.says("ready")
    target.marks = lambda places: [code.splitlines()[place["line"] - 1].partition("# ")[2] for place in places]
    return target


def maps(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def is_switched_off(pid):
    return "leakbrake-table" not in maps(pid) and len(os.listdir(f"/proc/{pid}/task")) == 1


def staging_of(pid):
    return Path(re.search(r"/\S*leakbrake-attach-\w+", maps(pid))[0])


@pytest.mark.long
def test_why_names_the_line_with_no_daemon_and_leaves_nothing_on(bare):
    target = start(bare, LEAKS)
    done = bare.call("why", "--attach", target.pid)
    assert done.returncode == 0 and "entered 1 Python process of train.py" in done.stderr
    assert "train.py:7   kept.append" in done.stdout and "`kept` gains" in done.stdout
    assert 35 < float(re.search(r"([\d.]+) MiB  from before the attach", done.stdout)[1]) < 70
    until(lambda: is_switched_off(target.pid) and not staging_of(target.pid).exists(), "the probe to leave")
    (bare.directory / "look").touch()
    target.says("wrapped False")
    until(lambda: list(bare.leftovers()) == [target.pid], "our processes to end")
    assert bare.json("list") == [] and target.err == ""


@pytest.mark.long
def test_why_without_attach_stays_outside(site):
    target = start(site, LEAKS)
    answer = site.ok("why", target.pid)
    assert re.search("is growing|is leaking|grew by [0-9]", answer) and f"why --attach {target.pid}" in answer
    assert "leakbrake" not in maps(target.pid) and site.json("list") == []


@pytest.mark.long
def test_a_program_without_python_is_pointed_to_native(site):
    target = site.start(*hog("-r 2"))
    asked = site.start(LEAKBRAKE, "why", target.pid)
    refused = site.call("watch", "--attach", target.pid)
    assert refused.returncode == 1 and "run --native" in refused.stderr and site.json("list") == []
    assert asked.finish() == 0 and "run --native" in asked.out and "--attach" not in asked.out


def test_watch_keeps_the_hooks_until_the_job_is_forgotten_and_can_come_back(site):
    target = start(site, LEAKS, "-I", "-S")
    for _ in range(2):
        job = site.ok("watch", "--attach", target.pid).strip()
        top = until(lambda: (top := site.json("top", job))["sites"] and top["holders"] and top, "a line")  # noqa: B023
        assert target.marks(top["sites"][0]["locations"]) == ["LEAK"]
        assert 35 * MIB < top["before_attach_bytes"] <= top["unattributed_bytes"]
        assert "`early`" in [holder["name"] for holder in top["holders"]]
        assert site.show(str(target.pid))["id"] == job == site.ok("watch", "--attach", target.pid).strip()
        site.ok("forget", job)
        until(lambda: is_switched_off(target.pid), "the probe to leave")
    assert len(set(re.findall(r"\S*recorder.so", maps(target.pid)))) == 1


WORKERS = """
    import multiprocessing, os, threading, time
    def work(size):
        kept = []
        while True:
            kept.append(b"x" * size + bytes(1))  # LEAK
            time.sleep(0.03)
    def start_more():
        while not os.path.exists("more"):
            time.sleep(0.05)
        for method in ("fork", "spawn"):
            multiprocessing.get_context(method).Process(target=work, args=(100_000,)).start()
    if __name__ == "__main__":
        contexts = map(multiprocessing.get_context, ("fork", "spawn"))
        workers = [context.Process(target=work, args=(100_000,)) for context in contexts]
        for worker in workers:
            worker.start()
        threading.Thread(target=start_more).start()
        print("ready")
        threading.Event().wait()
"""


def test_workers_are_entered_also_later_ones_and_a_parent_that_never_wakes(site):
    target = start(site, WORKERS)
    job = site.ok("watch", "--attach", target.pid).strip()
    (site.directory / "more").touch()
    site.wait_for(job, lambda view: view["probes"] == view["processes"] == 6)  # with the resource tracker
    top = until(
        lambda: (sites := site.json("top", job)["sites"]) and sites[0]["processes"] == 4 and sites[0], "all four"
    )
    assert target.marks(top["locations"])[0] == "LEAK"


def test_the_probe_comes_back_to_a_new_daemon(site):
    target = start(site, LEAKS)
    job = site.ok("watch", "--attach", target.pid).strip()
    site.daemon.terminate()
    site.daemon.finish()
    site.start_daemon("--state-dir", site.directory / "state")
    site.wait_for(job, lambda view: view["probes"] == 1)


def refusal(site, pid):
    before = maps(pid)
    done = site.call("watch", "--attach", pid)
    assert done.returncode == 1 and site.json("list") == [] and "recorder.so" not in maps(pid).replace(before, "")
    return done.stderr


def test_a_debugger_and_a_stop_are_named(site):
    target = start(site, LEAKS)
    os.kill(target.pid, signal.SIGSTOP)
    until(lambda: state(target.pid) == "T")
    assert "is stopped" in refusal(site, target.pid) and state(target.pid) == "T"
    os.kill(target.pid, signal.SIGCONT)
    assert ctypes.CDLL(None).ptrace(0x4206, target.pid, 0, 0) == 0
    assert f"has a debugger already, process {os.getpid()}" in refusal(site, target.pid)


@pytest.mark.long
def test_a_main_thread_that_never_comes_back_loads_nothing_later(site):
    target = start(
        site,
        """
        import ctypes, os
        os.mkfifo("fifo")
        print("ready")
        ctypes.PyDLL(None).open(b"fifo", os.O_RDONLY)
        print("awake", input())
    """,
        stdin=-1,
    )
    assert "did not run any Python in its main thread" in refusal(site, target.pid)
    (site.directory / "fifo").write_text("")
    until(lambda: is_switched_off(target.pid), "its thread to leave")
    assert "recorder.so" not in maps(target.pid)
    target.communicate(b"and well\n")
    assert "awake and well" in target.out and target.returncode == 0


def test_a_job_of_another_daemon_is_left_to_it(site):
    run = site.run_script("", LEAKS)
    other = {**site.env, "LEAKBRAKE_SOCKET": ""}
    done = site.call("why", "--attach", run.ready_pid, env=other)
    assert done.returncode == 1 and f"it has a probe already, which reports to {site.socket}" in done.stderr
    assert json.loads(site.ok("why", "--attach", "--json", run.ready_pid))["id"] == run.job_id


def test_a_wrong_pid_or_flag_is_named(site):
    assert "there is no process with PID 4194305" in site.call("why", 4194305).stderr
    assert "no job has the id or name 'x1'" in site.call("why", "--attach", "x1").stderr
    assert "--no-recorder" in site.call("watch", "--attach", "--no-recorder", os.getpid()).stderr


@needs_root
def test_root_enters_another_users_process_and_that_user_is_sent_to_sudo(site):
    options = as_nobody(site)
    ours, theirs = start(site, LEAKS), start(site, LEAKS, user=NOBODY, group=NOBODY, umask=0o077)
    done = site.call("watch", "--attach", "--name", "it's mine", ours.pid, **options)
    line = f"  sudo {site.directory}/leakbrake watch --attach --name 'it'\\''s mine' {ours.pid}\n"
    assert done.returncode == 1 and done.stderr.endswith(line)
    job = site.ok("watch", "--attach", theirs.pid).strip()
    assert staging_of(theirs.pid).stat().st_uid == NOBODY
    assert theirs.marks(until(lambda: site.json("top", job)["sites"], "a line")[0]["locations"]) == ["LEAK"]
