"""The profiler records the whole run, since it has no schedule."""

import torch
from pace import steps

torch.set_num_threads(1)
model = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(40)])
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
with torch.profiler.profile(record_shapes=True, profile_memory=True):  # LEAK
    for _ in steps(0.1):
        optimizer.zero_grad()
        model(torch.rand(4, 8)).sum().backward()  # NEAR
        optimizer.step()
