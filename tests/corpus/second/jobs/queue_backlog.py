"""Hand samples to a logging thread that is a little slower than the trainer."""

import queue
import threading
import time

import numpy as np
from pace import steps

rng = np.random.default_rng(2)
pending = queue.Queue()  # LEAK


def upload():
    while True:
        pending.get()
        time.sleep(rng.exponential(0.065))


threading.Thread(target=upload, daemon=True).start()
for _ in steps(0.05):
    pending.put(np.ones((3, 128, 128), dtype="float32"))
