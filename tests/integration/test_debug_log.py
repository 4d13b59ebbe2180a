"""What LEAKBRAKE_LOG=debug adds."""

import pytest
from harness import hog, python

BROKEN_RULE = """
import time
from leakbrake_probe import chains
chains.Chains.observe = lambda *_: 1 / 0
print("ready", flush=True)
time.sleep(1000)
"""


def test_it_names_the_fallbacks_and_what_holds_a_verdict_back(bare):
    bare.env.update(LEAKBRAKE_LOG="debug", LEAKBRAKE_WITHOUT="children")
    assert "debug: children is missing" in bare.start_daemon().err
    run = bare.run("", hog("-r 4 -m 400"))
    bare.daemon.says(f"debug: {run.job_id}: its memory grows, but is not called a leak: too_short")


@pytest.mark.parametrize("level", ["debug", ""])
def test_it_names_a_rule_of_the_probe_that_failed(bare, level):
    bare.env.update(LEAKBRAKE_LOG=level, LEAKBRAKE_WITHOUT="children")
    assert ("debug:" in bare.start_daemon().err) == bool(level)
    run = bare.run("", python(BROKEN_RULE))
    run.says("ready")
    bare.wait_for(run.job_id, lambda job: job["probes"] > 0 and job["elapsed_s"] > 1)
    assert ("the rule Chains failed: ZeroDivisionError" in bare.call("why", run.job_id).stdout) == bool(level)
