"""On a kernel booted with cgroup v1. Not named test_*, since it needs a guest of its own: make check-fallbacks."""

import os
import re
from pathlib import Path

import pytest
from guest import leaker, oom_kills, steady, swap
from harness import LEAKBRAKE, MIB, alive, hog, state, until

MEMORY = Path("/sys/fs/cgroup/memory")


@pytest.fixture
def step(bare):
    """As under Slurm, the limit is on a cgroup above the one that the processes are in."""
    allocation = MEMORY / bare.directory.name
    (allocation / "step").mkdir(parents=True)
    (allocation / "memory.limit_in_bytes").write_text("300M")
    return allocation / "step"


def inside(cgroup, *command):
    return ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "-", *command]


def test_a_job_is_paused_and_ended_by_signals(site):
    assert re.search(r"cgroup.* v1", site.call("doctor").stdout)
    run = site.run("--limit 150M --on-limit pause", leaker())
    job = site.wait_for(run.job_id, lambda view: view["state"] == "paused")
    assert job["brakes"]["method"] == "signals"
    until(lambda: state(run.ready_pid) == "T")
    site.ok("stop", run.job_id)
    assert run.finish() == 124 and not alive(run.ready_pid)


@pytest.mark.parametrize("with_swap", [False, True], ids=["without_swap", "with_swap"])
def test_an_allocation_is_guarded_and_its_page_cache_is_no_use(site, step, with_swap):
    kills = oom_kills()
    with swap(with_swap):
        cache = site.start(*inside(step, "dd", "if=/dev/zero", "of=/mnt/cached", "bs=1M", "count=150", "conv=fsync"))
        assert cache.finish() == 0
        run = site.start(*inside(step, LEAKBRAKE, "run", "--limit", "100%", *hog("-r 20")))
        assert run.finish() == 124 and oom_kills() == kills, run.err
    os.remove("/mnt/cached")
    job = site.show(run.job_id)
    assert job["limit_bytes"] == 300 * MIB and job["peak_bytes"] > 200 * MIB
    assert job["ended_by"] == ("limit" if with_swap else "reserve")


def test_a_cgroup_is_watched_as_one_job(site, step):
    kills = oom_kills()
    pair = [site.start(*inside(step, *hog(options))) for options in ("-b 20", "-r 20 -w go")]
    pids = [process.ready_pid for process in pair]
    job = site.ok("watch", "--limit", "120M", "--cgroup", step).strip()
    site.wait_for(job, lambda view: view["processes"] == 2)
    (site.directory / "go").touch()
    assert site.call("wait", job).returncode == 124 and not any(map(alive, pids)) and oom_kills() == kills


def test_the_machine_is_guarded(site):
    kills = oom_kills()
    neighbour = site.run("", steady())
    neighbour.says("ready")
    assert site.run("", leaker()).finish() == 124
    assert neighbour.poll() is None and oom_kills() == kills
