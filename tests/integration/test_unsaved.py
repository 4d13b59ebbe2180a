"""Changes that the store could not take, and the daemon that comes after a crash."""

import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest
from harness import LEAKBRAKE, MIB, alive, hog, peer_pid, state, until


@contextmanager
def locked_store(site):
    with closing(sqlite3.connect(site.directory / "state/jobs.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        yield
        site.daemon.kill()
        site.daemon.finish()
    site.start_daemon("--state-dir", "state")


@contextmanager
def nothing_writable(site):
    resource.prlimit(site.daemon.pid, resource.RLIMIT_FSIZE, (0, 0))
    yield
    site.daemon.kill()
    site.daemon.finish()
    site.start_daemon("--state-dir", "state")


def watched(site):
    process = site.start(*hog("-r 200 -m 150 -w go"))
    return process, site.ok("watch", "--limit", "100M", process.ready_pid).strip()


def grow(site, job):
    (site.directory / "go").touch()
    return site.wait_for(job, lambda view: view["mem_bytes"] >= 150 * MIB or view["state"] == "finished")


def test_a_raised_limit_and_a_pause_outlast_a_crash(site):
    process, job = watched(site)
    with locked_store(site):
        site.ok("set", job, "--limit", "1G")
        site.ok("pause", job)
    view = site.show(job)
    assert (view["state"], view["limit_bytes"], view["options"]["dry_run"]) == ("paused", 1024 * MIB, False)
    site.ok("resume", job)
    assert grow(site, job)["state"] == "running" and alive(process.pid)
    until(lambda: not list(site.directory.glob("*unsaved*")), "the copy to go once the store has caught up")


def test_settings_that_may_be_stale_are_not_acted_on_until_they_are_given_again(site):
    process, job = watched(site)
    with nothing_writable(site):
        site.ok("set", job, "--limit", "1G")
        site.ok("pause", job)
        until(lambda: state(process.pid) == "T")
    view = site.show(job)
    assert view["state"] == "paused" and "is only watched" in view["events"][-1]["message"]
    site.ok("resume", job)
    assert grow(site, job)["state"] == "running" and alive(process.pid)
    site.daemon.terminate()
    site.daemon.finish()
    site.start_daemon("--state-dir", "state")
    assert site.json("set", job, "--grace", "1m")["options"]["dry_run"]
    site.ok("set", job, "--limit", "100M")
    assert site.call("wait", job).returncode == 124


def test_a_forgotten_job_stays_forgotten(site):
    _, job = watched(site)
    with locked_store(site):
        site.ok("forget", job)
    assert site.json("list") == []


def test_records_are_stale_after_a_daemon_that_could_not_open_them(site):
    _, job = watched(site)
    site.daemon.terminate()
    site.daemon.finish()
    store, aside = site.directory / "state", site.directory / "aside"
    store.rename(aside)
    (store / "jobs.db").mkdir(parents=True)
    assert "left untouched" in site.start_daemon("--state-dir", "state").err
    site.daemon.terminate()
    site.daemon.finish()
    site.start_daemon("--state-dir", aside)
    assert site.show(job)["settings_stale"] and grow(site, job)["state"] == "running"


def test_resume_continues_a_job_that_a_daemon_with_no_store_had_paused(bare):
    bare.start_daemon()
    process, job = watched(bare)
    bare.ok("pause", job)
    until(lambda: state(process.pid) == "T")
    bare.daemon.kill()
    bare.daemon.finish()
    bare.start_daemon()
    bare.ok("resume", bare.ok("watch", process.pid).strip())
    until(lambda: state(process.pid) == "S")


@pytest.mark.parametrize("blocks", [0, 8])
def test_a_private_daemon_outlives_the_file_size_limit_that_it_inherits(bare, blocks):
    first = bare.start("sh", "-c", f"ulimit -f {blocks}; {LEAKBRAKE} run true 2>/dev/null")
    assert first.finish() == 0
    (socket,) = bare.directory.glob("leakbrake-*/leakbrake.sock")
    daemon = peer_pid(socket)
    run = bare.run("--limit 50M", hog("-r 200"))
    assert run.finish() == 124 and peer_pid(socket) == daemon
