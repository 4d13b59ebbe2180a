"""`--attach` beside `memray attach`, and `run --native` beside heaptrack."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import LEAKBRAKE, SOURCE, framework_python
from overhead import HERE, PEER_BURSTS, TARGETS, Worker, ratios

KINDS = ["malloc", "threads", "c_call", "forking", "raw_sleep", "sleep"]
TRIES = 5
PATIENCE_S = 15
ROUNDS = 9


def memray_environment(site):
    """The target must be able to import memray, and the command needs gdb."""
    packages = next(Path(framework_python("profilers")).parent.parent.glob("lib/python3.*/site-packages"))
    return {**site.env, "PYTHONPATH": str(packages)}


def enter(site, tool, pid):
    """Returns how long it took, or None."""
    if tool == "leakbrake":
        command = [LEAKBRAKE, "watch", "--attach", pid]
    else:
        command = [framework_python("profilers"), "-m", "memray", "attach", "--aggregate", "-fo", f"{pid}.bin", pid]
    started = time.monotonic()
    attacher = site.start(
        *command,
        env={**site.env, "HOLD_LOG": "holds", "LD_PRELOAD": str(site.directory / "faults.so")}
        if tool == "leakbrake"
        else site.env,
    )
    try:
        return time.monotonic() - started if attacher.finish(PATIENCE_S) == 0 else None
    except subprocess.TimeoutExpired:
        os.killpg(attacher.pid, 9)
        return None


def try_once(site, tool, kind):
    target = site.start(framework_python("profilers"), SOURCE / "tests/attach/target.py", kind)
    target.says("!")
    seconds = enter(site, tool, target.pid)
    time.sleep(0.5)
    target.terminate()
    try:
        is_well = target.finish(5) == 0
    except subprocess.TimeoutExpired:
        is_well = False
    target.kill()
    return seconds if is_well else None, is_well


def attach(site, report):
    site.start_daemon()
    faults = SOURCE / "tests/attach/tracer_faults.c"
    subprocess.run(["cc", "-shared", "-fPIC", faults, "-o", site.directory / "faults.so"], check=True)
    for tool in ("leakbrake", "memray"):
        results = [try_once(site, tool, kind) for kind in KINDS for _ in range(TRIES)]
        times, harmed = [seconds for seconds, _ in results if seconds], sum(not is_well for _, is_well in results)
        figure = f"{len(times)} of {len(results)}, in {median(times or [0]):.2f} s; {harmed} crashed or hung"
        report(f"{tool}'s attaches that worked", figure, tool == "memray" or len(times) == len(results))
    longest = max(map(float, (site.directory / "holds").read_text().split()))
    report("the longest hold by ptrace", f"{longest * 1000:.1f} ms", longest < 0.05)
    for tool in ("leakbrake", "memray"):
        plain, worker = Worker(site), Worker(site, ["env", f"PYTHONPATH={memray_environment(site)['PYTHONPATH']}"])
        before = {work: median(ratios(worker, plain, work, 4 * PEER_BURSTS)) for work in TARGETS}
        if enter(site, tool, worker.process.pid):
            after = {work: median(ratios(worker, plain, work, 4 * PEER_BURSTS)) for work in TARGETS}
            costs = " and ".join(f"{after[work] / before[work] - 1:+.0%}" for work in TARGETS)
            report(f"once {tool} is attached, in the step and in the operations", costs, True)


def native(site, report):
    site.start_daemon()
    subprocess.run(["cc", "-O2", "-g", HERE / "churn.c", "-o", site.directory / "churn"], check=True)
    ways = {
        "plain": [],
        "leakbrake": [LEAKBRAKE, "run", "--native", "--"],
        "heaptrack": ["heaptrack", "-o", "heaptrack"],
    }
    for what, size in (("16 to 143 bytes", 16), ("4 KiB that are filled", 4096), ("1 MiB that is filled", 1 << 20)):
        found = {way: [] for way in ways}
        for _ in range(ROUNDS):
            for way, before in ways.items():
                process = site.start(*before, "./churn", size)
                found[way].append(float(process.says(r"ns (\S+)\n")[1]))
                process.finish()
        plain, ours, peer = (min(found[way]) for way in ways)
        figure = f"{plain:.0f} ns; leakbrake adds {ours - plain:.1f} ns, and heaptrack {peer - plain:.0f} ns"
        report(f"a malloc and a free of {what}", figure, ours - plain <= max(5, 0.05 * plain))
