"""Train on images that double in area twice, and then stay at their full size."""

import torch
from pace import steps
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in steps(0.4):
    side = (96, 136, 192)[min(step // 110, 2)]
    x = torch.randn(8, 3, side, side)
    optimizer.zero_grad()
    model(x).mean().backward()
    optimizer.step()
