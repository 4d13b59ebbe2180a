"""Checks leakbrake against a real NVIDIA GPU with 4 GiB free. Run it with a Python that has PyTorch.

It needs a C compiler and nvidia-smi, and nothing else. If the programs are built, it runs those too.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from harness import LEAKBRAKE, MIB, SOURCE, Site  # noqa: E402

PARTS = """base/error base/file base/paths base/text base/units proc/features proc/process proc/roots gpu/nvml
    gpu/survey policy/ladder policy/leak_check detect/*"""
LEAK_MIB_PER_S = 15
ROOM_MIB = 1200
COUNTERS = """
import json, sys, torch
sys.path.append(sys.argv[1])
from leakbrake_probe import counters
before = counters.read(), torch.cuda.is_initialized()
kept = torch.ones(64 << 20, dtype=torch.uint8, device="cuda")
print(json.dumps([before, counters.read().get("torch.cuda:0.allocated_bytes"), torch.cuda.memory_allocated()]))
"""
results = []


def report(met, what):
    print("ok    " if met else "FAILED", what, flush=True)
    results.append(met)


def output(*command, **options):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def smi(query):
    lines = output("nvidia-smi", query, "--format=csv,noheader,nounits").splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines]


def trainer(rate):
    return [sys.executable, HERE / "trainer.py", 512, rate]


def compare_readings(look, pid):
    """Returns what the process holds in MiB, or None if the driver hides that here."""
    ours = [line.split() for line in output(look).splitlines()]
    gpus = {row[1]: [float(figure) / MIB for figure in row[2:]] for row in ours if row[0] == "gpu"}
    for uuid, total, free in smi("--query-gpu=uuid,memory.total,memory.free"):
        same = uuid in gpus and abs(gpus[uuid][0] - float(total)) <= 1 and abs(gpus[uuid][1] - float(free)) <= 64
        report(same, f"{uuid}: total and free MiB {gpus.get(uuid)}; nvidia-smi has {total} and {free}")
    held = next((float(row[3]) / MIB for row in ours if row[0] == "use" and row[2] == str(pid)), None)
    theirs = dict(smi("--query-compute-apps=pid,used_memory")).get(str(pid), "")
    if theirs.isdigit() and int(theirs) > 0:
        report(bool(held) and abs(held - int(theirs)) <= 2, f"the job holds {held} MiB; nvidia-smi has {theirs}")
        return held
    report(not (held or 0) > 0, "nvidia-smi has no figure for the job here, and we claim none")
    return None


def check_counters():
    before, ours, theirs = json.loads(output(sys.executable, "-c", COUNTERS, SOURCE / "src/probe"))
    report(before == [{}, False], "the probe's counters do not initialise CUDA")
    report(ours == theirs, f"the probe counts {ours} bytes of tensors; PyTorch has {theirs}")


def check_detector(site, look, held):
    leaker = site.start(*trainer(LEAK_MIB_PER_S))
    rows = [line.split() for line in output(look, leaker.ready_pid, held + ROOM_MIB, timeout=300).splitlines()]
    leaker.kill()
    alarms = [row for row in rows if row[1] == "leak"]
    report(bool(alarms) and rows[-1][3] == "terminate", f"a real leak: alarm at {alarms[:1]}, end at {rows[-1]}")
    if alarms:
        forecast, actual = float(alarms[0][0]) + float(alarms[0][2]), float(rows[-1][0])
        report(
            abs(forecast - actual) < actual / 4, f"the limit was forecast for {forecast:.0f} s, and came at {actual} s"
        )


def check_programs(site, held):
    site.start_daemon()
    print(site.call("doctor").stdout, end="")
    limit = f"--gpu-limit {(held or 512) + ROOM_MIB:.0f}M"
    neighbour, leaker = site.run(limit, trainer(0)), site.run(limit, trainer(LEAK_MIB_PER_S))
    status = leaker.finish(300)
    print(leaker.err, end="")
    job = site.show(leaker.job_id)
    report(status == 124 and " on GPU " in leaker.err, "`run` ends a CUDA leak at --gpu-limit")
    report("outputs" in (job["cause"] or {}).get("summary", ""), "the probe names the list that grows")
    report(job["gpu_unreleased_bytes"] == 0, "its GPU memory came back")
    report(neighbour.poll() is None and not site.show(neighbour.job_id)["alerts"], "its neighbour is untouched")


def main():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, contextlib.closing(Site(directory)) as site:
        look = site.directory / "look"
        sources = [path for part in PARTS.split() for path in (SOURCE / "src").glob(f"{part}.c")]
        flags = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", f"-I{SOURCE}/src", "-o", look]
        output(os.environ.get("CC", "cc"), *flags, HERE / "look.c", *sources, "-lm", "-ldl", "-pthread")
        steady = site.start(*trainer(0))
        held = compare_readings(look, steady.ready_pid)
        check_counters()
        if held:
            check_detector(site, look, held)
        steady.kill()
        if os.access(LEAKBRAKE, os.X_OK) and site.call("--version").returncode == 0:
            check_programs(site, held)
        else:
            print("not run: `leakbrake run` itself, since", LEAKBRAKE, "is not built or cannot run here")
            report(bool(held), "a leak was followed through the driver's figures")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
