"""Try models of random sizes, one after another, and keep only the best score."""

import time

import numpy as np
from pace import steps
from sklearn.kernel_ridge import KernelRidge

rng = np.random.default_rng(5)
best = -np.inf

for _ in steps():
    rows = int(rng.integers(300, 1500))
    x = rng.random((rows, 8000), dtype="float32")
    model = KernelRidge().fit(x[:, :200], x[:, 0])
    time.sleep(rng.uniform(2, 9))
    best = max(best, model.score(x[:, :200], x[:, 0]))
