"""Needs 500 MiB for its 2000 steps, and has 400. It saves on SIGUSR1, and goes on from there."""

import os
import signal
import threading
import time
from pathlib import Path

CHECKPOINT = Path("/checkpoints/step")
STEPS = 2000

asked = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: asked.set())
done = int(CHECKPOINT.read_text()) if CHECKPOINT.exists() else 0
print("starting after step", done)

history = []
for step in range(done + 1, STEPS + 1):
    history.append(os.urandom(1024) * 256)
    time.sleep(0.05)
    if asked.is_set():
        asked.clear()
        draft = CHECKPOINT.with_suffix(".new")
        draft.write_text(str(step))
        draft.replace(CHECKPOINT)
print("finished step", STEPS)
