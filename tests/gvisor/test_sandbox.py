"""Under the real gVisor, with no cgroup and no network."""

import sys

import pytest
from harness import LEAKBRAKE

JOB = """
import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: print("saved", flush=True))
data = bytearray(b"x") * (100 << 20)
for _ in range(3):
    if not os.fork():
        sum(data[::4096])
        time.sleep(5)
        os._exit(0)
for _ in range(3):
    os.wait()
print("the workers are done", flush=True)
kept = [time.sleep(0.05) or b"x" * (1 << 20) for _ in range(1000)]
"""


@pytest.mark.parametrize(("flags", "when"), [([], "is .* from its limit"), (["--no-probe"], "has reached its limit")])
def test_a_forked_job_is_spared_and_is_asked_to_save_before_its_end(bare, flags, when):
    sandbox = ["runsc", "--root", bare.directory / "runsc", "--ignore-cgroups", "--network=none", "do"]
    options = ["--limit", "200M", "--checkpoint-signal", "USR1", "--grace", "2s", *flags]
    run = ["env", "XDG_RUNTIME_DIR=/dev/shm", LEAKBRAKE, "run", *options, sys.executable, "-c", JOB]
    job = bare.start(*sandbox, *run)
    job.says(f"{when} .* asked for a checkpoint")
    job.says("was ended at its limit")
    assert job.out.split("\n")[:2] == ["the workers are done", "saved"]
