"""Two ranks on gloo, each with a loader's worker. Rank 1 keeps every batch."""

import os
import signal
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

signal.signal(signal.SIGUSR1, lambda *_: os.write(1, f"saved by {os.getpid()}\n".encode()))
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
seen = []
for _ in DataLoader(range(10**6), num_workers=1):
    batch = torch.randn(256, 512)
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    if dist.get_rank() == 1:
        seen.append(batch)  # LEAK
    time.sleep(0.1)
