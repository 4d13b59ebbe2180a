"""gpu.py DAEMON_PID - under `run`, prints what being watched costs a job that does little but launch kernels.

The daemon stands still in every other block, so both sides of each pair are the same process on the same cores.
"""

import os
import signal
import statistics
import sys
import time
import timeit

import torch

PAIRS, BLOCK_S = 25, 1.5
daemon = int(sys.argv[1])
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)).cuda()
optimizer, batch = torch.optim.SGD(model.parameters(), lr=0.001), torch.randn(128, 256, device="cuda")


def step_s(is_watched):
    os.kill(daemon, signal.SIGCONT if is_watched else signal.SIGSTOP)
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < BLOCK_S:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        steps += 1
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / steps


step_s(True)
pairs = [{side: step_s(side) for side in (number % 2 == 0, number % 2 == 1)} for number in range(PAIRS)]
os.kill(daemon, signal.SIGCONT)
ratios = [pair[True] / pair[False] - 1 for pair in pairs]
counters = sys.modules["leakbrake_probe.counters"]
probe = timeit.timeit(counters.read, number=1000) / 1000 / sys.modules["leakbrake_probe"].REPORT_EVERY_S
print(statistics.median(ratios), statistics.stdev(ratios) / PAIRS**0.5, probe, pairs[0][False])
