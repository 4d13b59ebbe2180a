"""leakbrake run --limit 16G --checkpoint-signal USR1 --restart 10 -- python with_pytorch.py"""

import os
import signal
import threading

import torch

CHECKPOINT = "checkpoint.pt"
STEPS = 2000

model = torch.nn.Linear(64, 1)
optimizer = torch.optim.Adam(model.parameters())
done = 0
if os.path.exists(CHECKPOINT):
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["done"]
print("starting after step", done, flush=True)

# The handler only takes note: in the middle of a step, the weights and the optimizer may not agree.
asked = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: asked.set())

for step in range(done + 1, STEPS + 1):
    x = torch.randn(32, 64)
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), x[:, :1]).backward()
    optimizer.step()
    if asked.is_set():
        asked.clear()
        # By a rename, so that a kill in the middle leaves the last good checkpoint.
        torch.save(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "done": step}, CHECKPOINT + ".new"
        )
        os.replace(CHECKPOINT + ".new", CHECKPOINT)
print("finished step", STEPS)
