"""gpu.py DAEMON_PID - under `run`, prints what being watched costs a job that does little but launch kernels.

The daemon stands still in every other block, so both sides of each pair are the same process on the same cores. The
processor's speed wanders, but a reading of the GPU delays only a few steps: so a block's cost is its mean step over its
median one.
"""

import os
import signal
import statistics
import sys
import time
import timeit

import torch

PAIRS, BLOCK_S = 50, 1.0
daemon = int(sys.argv[1])
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)).cuda()
optimizer, batch = torch.optim.SGD(model.parameters(), lr=0.001), torch.randn(128, 256, device="cuda")


def block(is_watched):
    os.kill(daemon, signal.SIGCONT if is_watched else signal.SIGSTOP)
    times = [time.perf_counter()]
    while times[-1] - times[0] < BLOCK_S:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        times.append(time.perf_counter())
    return [after - before for before, after in zip(times, times[1:])]


def cost(is_watched):
    steps = block(is_watched)
    return statistics.mean(steps) / statistics.median(steps)


block(True)
pairs = [{side: cost(side) for side in (number % 2 == 0, number % 2 == 1)} for number in range(PAIRS)]
step_s = statistics.median(block(True))
ratios = [pair[True] / pair[False] - 1 for pair in pairs]
counters = sys.modules["leakbrake_probe.counters"]
probe = timeit.timeit(counters.read, number=1000) / 1000 / sys.modules["leakbrake_probe"].REPORT_EVERY_S
print(statistics.median(ratios), statistics.stdev(ratios) / PAIRS**0.5, probe, step_s)
