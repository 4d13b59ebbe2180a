"""Preprocess in a pool whose workers hoard, and are replaced after a fixed number of tasks."""

import multiprocessing

import numpy as np
from pace import steps

hoard = []


def prepare(seed):
    hoard.append(np.full((512, 512), seed, dtype="float32"))
    return hoard[-1].mean()


with multiprocessing.Pool(3, maxtasksperchild=40) as pool:
    for step in steps(0.15):
        pool.apply(prepare, (step,))
