"""A cached method keeps each instance, and with it a data frame."""

import functools

import numpy as np
import pandas as pd
from pace import steps


class Parser:
    def __init__(self, frame):
        self.frame = frame

    @functools.lru_cache(maxsize=None)  # LEAK
    def fields(self):
        return list(self.frame.columns)


def render(seed):
    frame = pd.DataFrame(np.random.default_rng(seed).random((5000, 8)))  # NEAR
    return len(Parser(frame).fields())  # NEAR


for step in steps(0.1):
    render(step)
