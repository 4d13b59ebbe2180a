"""Train for an hour; a memoised feature function is keyed by ids that never repeat."""

import functools

import numpy as np
from pace import steps

rng = np.random.default_rng(0)
weights = np.zeros(64)


@functools.cache  # LEAK
def features(sample_id):
    return np.random.default_rng(sample_id).random(64)


for step in steps(0.25):
    x = np.stack([features(step * 4 + i) for i in range(4)])
    padded = np.ones((int(rng.integers(200, 3000)), 1024), dtype="float32")
    weights -= 0.01 * x.T @ (x @ weights - padded[:4, 0])
