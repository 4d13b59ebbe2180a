"""Seeded trees of processes whose true footprint is known, with a limit a tenth above it. See tests/jobs/tree.c."""

import os
import subprocess

import pytest
from harness import BUILD, descendants, until

TREE = BUILD / "tests/jobs/tree"
FIRST, COUNT = (int(os.environ.get(f"LEAKBRAKE_{name}", usual)) for name, usual in (("FIRST_TREE", 1), ("TREES", 4)))

pytestmark = [
    pytest.mark.parametrize("mode", ["run", "watch"]),
    pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT)),
]


def start(site, seed, kind, mode):
    """Every other watched tree is well under way before it is registered."""
    truth = int(subprocess.check_output([TREE, str(seed), "truth"]))
    limit = f"{truth * 11 // 10}B"
    process = (
        site.run(f"--limit {limit}", [TREE, seed, kind]) if mode == "run" else site.start(TREE, seed, kind, "reap")
    )
    process.says("ready")
    if mode == "watch" and seed % 2:
        (site.directory / "go").touch()
        until(lambda: descendants(process.pid))
    job = process.job_id if mode == "run" else site.ok("watch", "--limit", limit, process.pid).strip()
    (site.directory / "go").touch()
    return process, job, truth


def test_a_healthy_tree_is_measured_and_left_alone(site, seed, mode):
    process, job, truth = start(site, seed, "healthy", mode)
    site.wait_for(job, lambda view: (view["peak_bytes"] or 0) > 0.97 * truth or view["alerts"])
    (site.directory / "done").touch()
    status = process.finish()
    view = site.wait_for(job, lambda view: view["state"] == "finished")
    assert (status, view["events"], view["alerts"], view["held_s"]) == (0, [], [], 0)
    assert view["peak_bytes"] < 1.1 * truth


def test_the_same_tree_with_a_hog_in_it_is_ended(site, seed, mode):
    _, job, _ = start(site, seed, "hog", mode)
    assert site.wait_for(job, lambda view: view["state"] == "finished")["ended_by"] == "limit"
