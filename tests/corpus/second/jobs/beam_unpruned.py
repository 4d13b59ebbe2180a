"""Decode with a beam that is never pruned, so the hypotheses multiply inside one step."""

import time

import numpy as np
from pace import steps

for step in steps(0.2):
    beam = [np.zeros(4096, dtype="float32")]
    for _ in range(4 if step < 100 else 40):
        extended = []
        for state in beam:
            extended += [state + 1, state + 2]  # LEAK
            if len(extended) % 256 == 0:
                time.sleep(0.03)
        beam = extended
