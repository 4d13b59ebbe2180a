"""A logger keeps dictionaries of metrics that still have their graphs."""

from collections import defaultdict

import torch
from pace import steps


class Logger:
    def __init__(self):
        self.history = defaultdict(list)

    def log(self, output):
        for key, value in output.items():
            self.history[key].append(value)  # LEAK


def evaluate(model):
    error = model(torch.rand(256, 128)).tanh()  # NEAR
    return {"dev_loss": error.square().mean(), "dev_max": error.abs().max()}


torch.set_num_threads(1)
model, logger = torch.nn.Linear(128, 128), Logger()
for _ in steps(0.1):
    logger.log(evaluate(model))  # NEAR
