"""`compare`, and `run --baseline`."""

import json
import re

import pytest
from harness import MIB, python

TRAIN = """
import os, time
{above}
table = b"t" * (40 << 20)
index = b"i" * ({index_mib} << 20)
kept = []
for step in range(1, {steps}):
    {body}
    time.sleep(0.02)
"""
LEAK, FIXED = "kept.append(os.urandom(100 << 10))", "kept = [len(os.urandom(100))]"


def train(site, folder, flags, body, above="", index_mib=20, steps=500):
    (site.directory / folder).mkdir()
    code = TRAIN.format(above=above, body=body, index_mib=index_mib, steps=steps)
    return site.run_script(flags, code, f"{folder}/train.py")


@pytest.mark.long
def test_a_fix_is_told_in_one_sentence_and_lines_match_although_they_have_moved(site):
    before = train(site, "a", "--report a.json", LEAK)
    after = train(site, "b", "--report b.html", FIXED, above="\n\n\n", index_mib=30)
    assert (before.finish(), after.finish()) == (0, 0)
    found = site.json("compare", before.job_id, after.job_id)
    rate = re.fullmatch(r"The leak at train.py:8 is gone: ([\d.]+) KiB per step before, none now.", found["summary"])
    assert rate and float(rate[1]) == pytest.approx(100, rel=0.1), found["summary"]
    assert found["peak_ratio"] == pytest.approx(found["b"]["peak_bytes"] / found["a"]["peak_bytes"], abs=0.001)
    sites = {each["locations"][0]["line"]: each for each in found["sites"] if each["locations"]}
    assert (found["sites"][0]["source"], found["sites"][0]["b_bytes"]) == (LEAK, 0)
    assert [sites[7][side] / MIB for side in ("a_bytes", "b_bytes")] == pytest.approx([40, 40], rel=0.05)
    moved = next(each for each in found["sites"] if (each["source"] or "").startswith("index"))
    assert [moved[side] / MIB for side in ("a_bytes", "b_bytes")] == pytest.approx([20, 30], rel=0.05)

    assert site.json("compare", "a.json", "b.html") == found
    assert site.http("GET", f"/api/v1/compare?a={before.job_id}&b={after.job_id}")[1] == found
    text = site.ok("compare", "a.json", after.job_id)
    assert text.startswith(found["summary"]) and re.search(r"Step time +[\d.]+ ms +[\d.]+ ms", text)
    assert "There is a new leak at train.py:8" in site.ok("compare", "b.html", "a.json")

    brief = train(site, "c", "", FIXED, steps=50)
    assert brief.finish() == 0 and "too short to tell" in site.json("compare", "a.json", brief.job_id)["summary"]


@pytest.mark.long
def test_growth_beyond_the_baseline_fails_the_gate_even_below_its_peak(quick):
    spike = "spike = b's' * (200 << 20); time.sleep(1); del spike"
    assert train(quick, "base", "--report base.json", FIXED, spike, steps=600).finish() == 0
    same = train(quick, "same", "--baseline base.json", FIXED, spike, steps=600)
    leaky = train(quick, "leaky", "--baseline base.json", LEAK, spike, steps=600)
    brief = train(quick, "brief", "--baseline base.json", FIXED, steps=20)
    assert (same.finish(), leaky.finish(), brief.finish()) == (0, 120, 121), same.err + leaky.err + brief.err
    assert re.search(r"its growth [\d.]+ KiB per step \(baseline: none\); the margin is 10%", leaky.err)


def test_a_peak_beyond_the_margin_fails_the_gate(site):
    def run(flags, mib):
        return site.run(flags, python(f"import time; kept = b'x' * ({mib} << 20); time.sleep(1.5)")).finish()

    assert run("--report base.json", 200) == 0
    assert [run("--baseline base.json", 210), run("--baseline base.json", 250)] == [0, 120]
    assert run("--baseline base.json --margin 30% --report base.json", 250) == 0
    assert json.loads((site.directory / "base.json").read_text())["peak_bytes"] > 250 * MIB


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "No such file"), ("null\n", "no job in it"), ('{"id": ', "is no report"), ('{"a": 1}', "not a job")],
)
def test_a_file_that_is_no_report_is_refused_before_the_job_starts(site, text, words):
    if text:
        (site.directory / "base.json").write_text(text)
    done = site.call("run", "--baseline", "base.json", "--", "touch", "ran")
    assert done.returncode == 125 and words in done.stderr and not (site.directory / "ran").exists()
    assert words in site.call("compare", "base.json", "base.json").stderr
