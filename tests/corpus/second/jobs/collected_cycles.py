"""Each batch sits in a reference cycle, so memory climbs until the collector runs."""

import numpy as np
from pace import steps


class Batch:
    def __init__(self):
        self.pixels = np.ones((256, 1024), dtype="float32")
        self.owner = self


for _ in steps(0.05):
    batch = Batch()
    batch.pixels.mean()
