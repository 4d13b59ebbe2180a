"""`size`, and the advice at the end of `run`."""

import re

import pytest
from harness import MIB, hog, python

FLAT = """
    import pathlib, time
    kept = b"x" * (int(pathlib.Path("mib").read_text()) << 20)
    time.sleep(2.5)
"""
LOOP = """
import collections, functools, os, random, time
ITEM, COUNT = 100_000, 4000
def make(_=None):
    return os.urandom(ITEM)
{setup}
for step in range(1, {steps}):
    {body}
    time.sleep(0.02)
"""
RING = """
class Replay:
    def __init__(self, capacity):
        self.items, self.capacity, self.position = [], capacity, 0
    def add(self, item):
        if {has_room}:
            self.items.append(item)
        else:
            self.items[self.position] = item
        self.position = (self.position + 1) % self.capacity
replay = Replay(COUNT)
"""
DATA = """
class Files:
    def __init__(self):
        self.paths, self.cache = [f"{index}.png" for index in range(COUNT)], {}
    def __len__(self):
        return len(self.paths)
    def __getitem__(self, index):
        key = %s
        if key not in self.cache:
            self.cache[key] = make()
        return self.cache[key]
data, order = Files(), random.sample(range(COUNT), COUNT)
"""
BOUNDED = {
    "lru_cache": ("load = functools.lru_cache(COUNT)(make)", "load(step)"),
    "deque": ("ring = collections.deque(maxlen=COUNT)", "ring.append(make())"),
    "ring": (RING.format(has_room="len(self.items) < self.capacity"), "replay.add(make())"),
    "ring by position": (RING.format(has_room="self.position >= len(self.items)"), "replay.add(make())"),
    "window": ("past = []", "past.append(make())\n    if len(past) > COUNT:\n        past.pop(0)"),
    "cache by index": (DATA % "index", "data[order[step]]"),
    "cache by path": (DATA % "self.paths[index]", "data[order[step]]"),
}
UNBOUNDED = {
    "keys that never repeat": (DATA % "time.time_ns()", "data[order[step]]"),
    "a test that takes nothing out": ("past = []", "past.append(make())\n    if len(past) > COUNT:\n        print()"),
}


def trial(site, setup, body, steps=800, name="train.py"):
    return site.run_script("", LOOP.format(setup=setup, body=body, steps=steps), name)


def flat_run(site, mib, flags=""):
    (site.directory / "mib").write_text(str(mib))
    run = site.run_script(flags, FLAT)
    run.finish()
    return run


def test_a_flat_job_gets_a_fifth_more_than_the_highest_peak_of_its_runs(site):
    site.run("--name train.py", python("kept = bytes(range(256)) * (2 << 20)")).finish()
    runs = [flat_run(site, 100), flat_run(site, 200, "--name other"), flat_run(site, 150)]
    size, highest = site.json("size", runs[2].job_id), site.show(runs[1].job_id)["peak_bytes"]
    assert (size["need_bytes"], size["runs"], size["basis"], size["is_lower_bound"]) == (highest, 3, "peak", False)
    assert 1.2 * highest <= size["limit_bytes"] <= 1.26 * highest
    limit = f"{size['limit_bytes'] // MIB}M"
    assert f"--limit {limit} would suit it, going by 3 runs" in runs[2].err
    text = site.ok("size", runs[2].job_id)
    assert all(words in text for words in (f"--limit {limit}", f"--mem={limit}", f"memory: {limit}i", "3 runs"))
    assert site.json("size", runs[0].job_id)["runs"] == 1
    assert "too short to tell" in site.json("size", runs[2].job_id, "--for", "10h")["reason"]

    (site.directory / "elsewhere").mkdir()
    (site.directory / "elsewhere/train.py").write_text("import time; time.sleep(2.5)")
    other = site.run("", [python("")[0], "-u", "train.py"], cwd=site.directory / "elsewhere")
    assert other.finish() == 0 and site.json("size", other.job_id)["runs"] == 1


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--limit 60M", "time.sleep(100)", "it was ended early"),
        ("", "time.sleep(2.5); os.kill(os.getpid(), 9)", "it was killed"),
        ("", "time.sleep(2.5); 1 / 0", "it failed"),
        ("", "time.sleep(0.6)", "the run was too short"),
    ],
)
def test_a_run_that_was_cut_short_gives_a_lower_bound(site, flags, code, words):
    run = site.run(flags, python(f"import os, time; kept = b'x' * (100 << 20); {code}"))
    run.finish()
    size = site.json("size", run.job_id)
    assert size["is_lower_bound"] and (words in size["reason"] or site.show(run.job_id)["elapsed_s"] > 2)
    assert "at least" in site.ok("size", run.job_id) and size["advice"] in run.err


def test_a_wrong_question_is_refused(site):
    job = site.run("", hog("")).job_id
    for flags, words in [("--steps 0", "whole number"), ("--for soon", "duration"), ("--steps 5 --for 1h", "not both")]:
        done = site.call("size", job, *flags.split())
        assert done.returncode == 2 and words in done.stderr


@pytest.mark.long
def test_a_growing_job_gets_its_base_and_its_rate_times_the_duration(site):
    run = trial(site, "spike = b'x' * (300 << 20); time.sleep(1); del spike; kept = []", "kept.append(make())")
    assert run.finish() == 0 and "would suit it" in run.err and "--steps N" in run.err
    size = site.json("size", run.job_id, "--steps", 100_000)
    assert (size["basis"], size["is_lower_bound"]) == ("growth", False)
    assert size["low_bytes"] < 1e10 < size["high_bytes"] <= size["limit_bytes"]
    assert size["need_bytes"] == pytest.approx(1e10, rel=0.1)
    assert site.json("size", run.job_id, "--steps", 2000)["need_bytes"] == site.show(run.job_id)["peak_bytes"]
    hour = site.json("size", run.job_id, "--for", "1h")
    assert hour["need_bytes"] == pytest.approx(100_000 * 3600 / site.show(run.job_id)["step_s"], rel=0.1)


@pytest.mark.long
def test_a_trial_of_a_fifth_of_the_filling_gives_the_plateau(site):
    cases = {**BOUNDED, **UNBOUNDED}
    runs = {name: trial(site, *case, name=f"t{index}.py") for index, (name, case) in enumerate(cases.items())}
    for name, run in runs.items():
        assert run.finish() == 0, run.err
        size = site.json("size", run.job_id)
        assert (size["basis"] == "plateau") == (name in BOUNDED), (name, size)
        if name in BOUNDED:
            assert size["need_bytes"] == pytest.approx(4000 * 100_000 + 12 * MIB, rel=0.15), name
            assert re.search(rf"levels off near .* --limit {size['limit']} would suit it", run.err)
            assert site.json("size", run.job_id, "--steps", 2000)["basis"] == "growth"
            assert site.show(run.job_id)["events"] == []
