"""Start a prefetch thread for each epoch; it blocks for ever on a queue that nobody reads any more."""

import queue
import threading

import numpy as np
from pace import tick


def prefetch(out):
    while True:
        out.put(np.ones((256, 512), dtype="float32"))


while True:
    batches = queue.Queue(4)
    threading.Thread(target=prefetch, args=(batches,), daemon=True).start()  # LEAK
    for _ in range(60):
        batches.get().mean()
        tick(0.1)
