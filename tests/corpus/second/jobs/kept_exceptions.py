"""Skip bad batches; each exception is kept for a report, and its traceback holds the batch."""

import numpy as np
from pace import steps

rng = np.random.default_rng(1)
failures = []


def train(batch):
    if batch[0, 0] < 0.04:
        raise ValueError("bad batch")
    return batch.mean()


for _ in steps(0.1):
    try:
        train(rng.random((256, 1024), dtype="float32"))
    except ValueError as error:
        failures.append(error)  # LEAK
