"""Cache decoded samples that are drawn at random from a finite set, so the cache fills ever more slowly."""

import functools

import numpy as np
from pace import steps

rng = np.random.default_rng(4)


@functools.lru_cache(maxsize=4096)
def decode(index):
    return np.full((128, 128), index, dtype="float32")


for _ in steps(0.1):
    np.stack([decode(int(index)) for index in rng.integers(3000, size=8)]).mean()
