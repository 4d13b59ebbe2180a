"""A metric keeps every prediction, since it is never reset."""

import torch
from pace import steps
from torchmetrics.classification import BinaryAUROC

torch.set_num_threads(1)
model, auroc = torch.nn.Conv2d(1, 1, 1), BinaryAUROC()
for step in steps(0.1):
    with torch.no_grad():
        scores = model(torch.rand(2, 1, 128, 128)).sigmoid()  # NEAR
    auroc.update(scores, torch.randint(2, scores.shape))  # LEAK
