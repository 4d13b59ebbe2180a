"""Runs as a job, and prints one figure about the probe inside it."""

import gc
import os
import statistics
import subprocess
import sys
import threading
import time


def start():
    """Seconds that it adds to `python -c pass`, from alternating runs."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    without = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def timed(environment):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], env=environment, check=True)
        return time.perf_counter() - began

    return statistics.median(timed(os.environ) - timed(without) for _ in range(60))


def step():
    """Its hook's time, from alternating steps, plus all the time of its thread, as a share of 1 ms."""
    import torch
    from torch.optim.optimizer import _global_optimizer_post_hooks as hooks

    torch.set_num_threads(1)
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    while not hooks:
        time.sleep(0.1)
    ours = dict(hooks)

    def timed(table):
        hooks.clear()
        hooks.update(table)
        began = time.perf_counter()
        model(torch.ones(8, 64)).sum().backward()
        optimizer.step()
        return time.perf_counter() - began

    began, elsewhere = time.perf_counter(), time.process_time() - time.thread_time()
    hook_s = statistics.median(timed(ours) - timed({}) for _ in range(20_000))
    thread_share = (time.process_time() - time.thread_time() - elsewhere) / (time.perf_counter() - began)
    return hook_s / 0.001 + thread_share


def snapshot():
    """The longest that this thread waits while another takes snapshots."""
    from leakbrake_probe.heap import take_snapshot

    global heap
    heap = {name: [[i] for i in range(500_000)] for name in "abcd"}, [{str(i): i} for i in range(500_000)]
    heap += (
        {i: [[j] for j in range(20)] for i in range(20)},
        [[[[[0] for _ in range(20)] for _ in range(20)] for _ in range(20)] for _ in range(20)],
    )
    gc.collect()
    thread = threading.Thread(target=lambda: [take_snapshot(True) for _ in range(3)])
    thread.start()
    longest, last = 0, time.perf_counter()
    while thread.is_alive():
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    return longest


print({"start": start, "step": step, "snapshot": snapshot}[sys.argv[1]]())
