"""Leaks that the footprint hardly shows, or that are far from any limit."""

import pytest
from harness import SPEED, hog, kinds

CLIPS = """
    import random, time
    kept, clips = [], [None] * 4
    for step in range(10**9):
        clips[step // 8 % 4] = b"c" * random.randrange(100 << 20) if step % 8 == 0 else clips[step // 8 % 4]
        kept.append(b"k" * 200_000 + bytes(1))  # LEAK
        del kept[:-{bound}]
        time.sleep(0.05)
"""


@pytest.mark.long
def test_blocks_that_pile_up_confirm_a_leak_beneath_swings_but_end_nothing(quick):
    leaker = quick.run_script("--on-leak terminate", CLIPS.format(bound=10**9))
    steady = quick.run_script("", CLIPS.format(bound=30), name="steady.py")
    job = quick.wait_for(leaker.job_id, lambda view: view["alerts"] and view["cause"])
    assert "old blocks from one place piled up" in job["alerts"][0]["evidence"] and "terminate" not in kinds(job)
    assert leaker.marks(job["cause"]["locations"][:1]) == ["LEAK"] and job["step"] > 0, job["cause"]
    assert 0.7 < job["alerts"][0]["per_step"] / 200_000 < 1.3
    assert quick.show(steady.job_id)["alerts"] == []


def test_a_leak_over_a_week_from_its_limit_has_the_lowest_level_until_it_is_nearer(bare):
    bare.env["LEAKBRAKE_CLOCK_SPEED"] = str(25 * SPEED)
    bare.start_daemon()
    run = bare.run("", hog("-r 0.5"))
    job = bare.wait_for(run.job_id, lambda view: view["alerts"])
    assert job["eta_s"] > 7 * 86400 and job["alerts"][0]["level"] == "info"
    bare.ok("set", run.job_id, "--limit", "500M")
    bare.wait_for(run.job_id, lambda view: view["alerts"][0]["level"] == "warning")
    run.says("has less than a week left")
