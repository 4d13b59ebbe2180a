"""Log predictions by concatenating onto a data frame at the end of each short epoch."""

import numpy as np
import pandas as pd
from pace import steps

rng = np.random.default_rng(3)
log = pd.DataFrame(rng.random((1, 40)))

for step in steps(0.05):
    predictions = rng.random((8000, 40))
    if step % 100 == 99:
        log = pd.concat([log, pd.DataFrame(predictions)])  # LEAK
