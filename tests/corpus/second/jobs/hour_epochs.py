"""Train for an hour with loader workers, an evaluation and an in-memory best checkpoint in each epoch."""

import copy
import time

import torch
from pace import tick
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
data = TensorDataset(torch.randn(8192, 1024), torch.randint(10, (8192,)))
loader = DataLoader(data, batch_size=32, shuffle=True, num_workers=2)
model = nn.Sequential(nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.Adam(model.parameters())

while True:
    for x, y in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        tick(0.4)
    with torch.no_grad():
        shifted = torch.cat([data.tensors[0] + shift for shift in range(3)])
        scores = model(shifted)
        time.sleep(4)
        del shifted, scores
    best = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
