"""What the recorder costs a job.

The machine's speed varies by more than that, so a job and a plain process take turns at short bursts. Two plain
processes differ by as much too, so the job is measured before and after its recorder starts.
"""

import socket
import subprocess
from pathlib import Path
from statistics import median

from harness import LEAKBRAKE, MIB, SOURCE, framework_python, python

HERE = SOURCE / "tests/bench"
ROUNDS, BURSTS, PEER_BURSTS = 5, 80, 10
TARGETS = {"steps": ("a PyTorch step", 0.01), "operations": ("small NumPy operations", 0.05)}
# It fills the table with far more samples than that has room for.
FILLS = """
    import re, time
    def held():
        status = open("/proc/self/status").read()
        return sum(int(amount) << 10 for amount in re.findall(r"Rss(?:Anon|Shmem):\\s+(\\d+)", status))
    import mmap
    for round in range(20):
        blocks = [mmap.mmap(-1, 400_000) for _ in range(20_000)]
        time.sleep(0.1)
    del blocks
    print(held())
"""


class Worker:
    def __init__(self, site, before=(), options=()):
        path = site.directory / f"bursts{len(site.processes)}"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen()
            listener.settimeout(300)
            self.process = site.start(*before, framework_python("torch"), *options, HERE / "bursts.py", path)
            self.link = listener.accept()[0].makefile("rw")

    def __call__(self, request):
        print(request, file=self.link, flush=True)
        return float(self.link.readline())


def ratios(worker, plain, work, bursts):
    return [worker(work) / plain(work) for _ in range(bursts)]


def peers(site):
    packages = next(Path(framework_python("profilers")).parent.parent.glob("lib/python3.*/site-packages"))
    yield "tracemalloc", Worker(site, options=["-X", "tracemalloc"])
    yield "memray", Worker(site, ["env", f"PYTHONPATH={packages}"], ["-m", "memray", "run", "-q", "-o", "memray.bin"])
    yield "heaptrack", Worker(site, ["heaptrack", "-o", "heaptrack"])


def recorder(site, report):
    site.start_daemon()
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "pairs.c", "-o", site.directory / "pairs.so"], check=True)
    found = {work: [] for work in TARGETS}
    for _ in range(ROUNDS):
        plain, ours = Worker(site), Worker(site, [LEAKBRAKE, "run", "--no-recorder", "--"])
        before = {work: median(ratios(ours, plain, work, BURSTS)) for work in TARGETS}
        assert ours("record")
        for work in TARGETS:
            found[work].append(median(ratios(ours, plain, work, BURSTS)) / before[work] - 1)
    for work, (what, most) in TARGETS.items():
        figure = f"{median(found[work]):+.1%} ({min(found[work]):+.1%} to {max(found[work]):+.1%})"
        report(f"the recorder's cost in {what}", figure, median(found[work]) <= most)
    report("that step", f"{plain('steps') / 20 * 1000:.2f} ms", True)
    for threads in (1, 8):
        added = median(ours(f"pair_ns 1 {threads}") - ours(f"pair_ns 0 {threads}") for _ in range(15))
        report(f"added to a malloc and its free, on {threads} threads", f"{added:.1f} ns", added <= 5)
    runs = [site.run(flags, python(FILLS)) for flags in ("", "--no-probe")]
    assert [run.finish() for run in runs] == [0, 0]
    added = int(runs[0].out) - int(runs[1].out)
    report("the memory of the recorder and the probe", f"{added / MIB:.1f} MiB", added <= 4 * MIB)
    for name, peer in peers(site):
        costs = [f"{median(ratios(peer, plain, work, PEER_BURSTS)) - 1:+.0%}" for work in TARGETS]
        report(f"{name}, in the step and in the operations", " and ".join(costs), True)
        peer.process.kill()
