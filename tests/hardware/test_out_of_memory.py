"""The verdicts on running out, with the real allocator's messages."""

import pytest

START = """
import time, torch
total = torch.cuda.get_device_properties(0).total_memory
def take(share):
    return torch.empty(int(share * total), dtype=torch.uint8, device="cuda")
context = take(0.001)
time.sleep(2)
"""
SCENES = {
    "huge_request": "take(2)",
    "does_not_fit": "model = torch.nn.Linear(8192, 8192).cuda(); batches = [take(0.3) for _ in range(4)]",
    # Each small block lands in a freed large one, and keeps that from going back.
    "fragmentation": "[take(0.2) for _ in range(4)]; pins = [take(0.101) for _ in range(4)]; take(0.3)",
}


def verdict_on(site, code):
    run = site.run_script("", START + code)
    assert run.finish(300) == 1, run.err
    return site.show(run.job_id)["outcome"]


@pytest.mark.parametrize("verdict", SCENES)
def test_each_verdict(site, verdict):
    outcome = verdict_on(site, SCENES[verdict])
    assert outcome["gpu_verdict"] == verdict and outcome["requested_bytes"], outcome


def test_a_neighbour_is_named(site):
    site.run_script("", START + "kept = take(0.7); print('ready'); time.sleep(1000)", name="greedy.py").says("ready")
    outcome = verdict_on(site, "take(0.4)")
    assert outcome["gpu_verdict"] == "neighbour" and "greedy.py" in outcome["summary"], outcome
