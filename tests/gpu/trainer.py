"""trainer.py BASE_MIB LEAK_MIB_PER_S - holds GPU memory through PyTorch, and may keep every step's output."""

import os
import sys
import time

import torch

base, rate = float(sys.argv[1]), float(sys.argv[2])
weights = torch.ones(int(base * 2**20), dtype=torch.uint8, device="cuda")
print("ready", os.getpid(), flush=True)
outputs = []
while True:
    output = torch.ones(int(rate * 2**20 / 10) or 2**20, dtype=torch.uint8, device="cuda")
    if rate:
        outputs.append(output)  # the leak
    time.sleep(0.1)
