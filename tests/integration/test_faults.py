"""Things going wrong around the daemon. No job may be harmed, and protection must go on."""

import os
import resource
import signal
import socket
import sqlite3
import time
from contextlib import closing

import pytest
from harness import LEAKBRAKE, LEAKBRAKED, PATIENCE, alive, hog, kinds, python, state, until


def still_protects(site):
    return site.run("--limit 50M", hog("-r 100")).finish() == 124


def test_processes_with_any_name_that_vanish_as_they_are_read(site):
    code = r"""
        import os, random, time
        names = [b"a b) S 1 (c", b")\n(", b"\xff\xfe\x1b[2J", b"(((", b""]
        def rename(name):
            with open("/proc/self/comm", "wb") as file:
                file.write(name)
        rename(names[0] + b"\n\xff")
        print("ready")
        while not os.path.exists("go"):
            time.sleep(0.01)
        for number in range(1500):
            if os.fork() == 0:
                rename(random.choice(names))
                time.sleep(random.random() / 50)
                os._exit(0)
            if number > 8:
                os.wait()
    """
    run = site.run("--limit 300M --no-probe", python(code))
    run.says("ready")
    site.wait_for(run.job_id, lambda job: "a b) S 1 (c\n?" in [member["name"] for member in job["members"]])
    (site.directory / "go").touch()
    while run.poll() is None:
        assert "\x1b" not in site.ok("show", run.job_id)
    assert run.returncode == 0 and kinds(site.show(run.job_id)) == []


def test_with_no_descriptors_left_it_still_answers_and_guards(bare):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 200))

    bare.daemon = bare.start(LEAKBRAKED, "--socket", bare.socket, "--listen", "none", preexec_fn=limit)
    bare.daemon.says("is ready")
    bare.env["LEAKBRAKE_SOCKET"] = str(bare.socket)
    assert resource.prlimit(bare.daemon.pid, resource.RLIMIT_NOFILE) == (200, 200)
    leaker = bare.run("--limit 50M", hog("-r 100 -w go"))
    assert resource.prlimit(leaker.ready_pid, resource.RLIMIT_NOFILE) == resource.getrlimit(resource.RLIMIT_NOFILE)
    crowd = bare.run("--grace 1s", ["sh", "-c", "for i in $(seq 150); do sleep 1000 & done; wait"])
    crowd.says("more processes than can be followed")
    done = bare.call("run", "echo", "ran")
    assert done.stdout == "ran\n" and "limit of open files" in done.stderr
    (bare.directory / "go").touch()
    assert leaker.finish() == 124
    bare.ok("stop", crowd.job_id)
    assert still_protects(bare)


@pytest.mark.long
def test_a_store_that_is_stuck_delays_no_brake_and_loses_nothing(site):
    with closing(sqlite3.connect(site.directory / "state/jobs.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        assert still_protects(site)
        site.daemon.says("cannot be saved for now")
        database.rollback()
        until(lambda: database.execute("SELECT count(*) FROM events WHERE kind = 'terminate'").fetchone() == (1,))


@pytest.mark.long
def test_a_job_that_was_said_to_run_unwatched_is_not_taken_on_by_a_late_daemon(site):
    site.daemon.send_signal(signal.SIGSTOP)
    run = site.run("--limit 20M", hog("-b 40"))
    run.says("unwatched")
    run.says("ready")
    site.daemon.send_signal(signal.SIGCONT)
    assert still_protects(site) and alive(run.ready_pid)
    assert run.ready_pid not in [job["pid"] for job in site.json("list", "--all")]


def test_a_daemon_and_its_jobs_that_stand_still_go_on_as_before(site):
    """A suspend stops them all. The daemon alone is stopped for LEAKBRAKE_STALL_S."""
    paused = site.run("--limit 50M --on-limit pause", hog("-b 60"))
    steady, suspended = (
        site.run("--limit 100M", hog("-b 70")),
        site.run("--limit 100M --on-leak terminate", hog("-b 70")),
    )
    paused.says("paused")
    steady.says("ready")
    os.kill(suspended.ready_pid, signal.SIGSTOP)
    site.daemon.send_signal(signal.SIGSTOP)
    time.sleep(int(os.environ.get("LEAKBRAKE_STALL_S", "5")))
    os.kill(suspended.ready_pid, signal.SIGCONT)
    site.daemon.send_signal(signal.SIGCONT)
    assert still_protects(site) and state(site.show(paused.job_id)["pid"]) == "T"
    for run in (steady, suspended):
        assert alive(run.ready_pid) and site.show(run.job_id)["alerts"] == []


def test_it_listens_again_after_its_descriptors_ran_out(site):
    limits = resource.prlimit(site.daemon.pid, resource.RLIMIT_NOFILE)
    with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
        first.connect(str(site.socket))
        first.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert b"200 OK" in first.recv(4096)
        resource.prlimit(site.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        second.connect(str(site.socket))
        first.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert first.recv(4096)
        time.sleep(0.5)  # there is nothing to see when it has given up on the second
        resource.prlimit(site.daemon.pid, resource.RLIMIT_NOFILE, limits)
        first.close()
        second.settimeout(PATIENCE)
        second.sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert b"200 OK" in second.recv(4096)


def test_run_waits_for_a_slow_daemon_to_say_that_it_ended_the_job(site):
    code = f"""
        import os, signal, time
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print("ready")
        while signal.SIGTERM not in signal.sigpending():
            time.sleep(0.01)
        os.kill({site.daemon.pid}, signal.SIGSTOP)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    """
    run = site.run("--no-probe --grace 1h", python(code))
    run.says("ready")
    run.send_signal(signal.SIGSTOP)  # so that it cannot hear of the end beforehand
    site.ok("set", run.job_id, "--limit", "1G")  # this answers the question that it has open
    site.start(LEAKBRAKE, "stop", run.job_id)
    until(lambda: state(site.daemon.pid) == "T")
    run.send_signal(signal.SIGCONT)
    run.says("slow to answer")
    site.daemon.send_signal(signal.SIGCONT)
    assert run.finish() == 124
