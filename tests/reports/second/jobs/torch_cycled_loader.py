"""itertools.cycle saves every batch of a loader."""

import itertools

import torch
from pace import steps
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        return torch.rand(3, 64, 64)


torch.set_num_threads(1)
batches = itertools.cycle(DataLoader(Images(), batch_size=8))  # LEAK
for _ in steps(0.1):
    images = next(batches)  # NEAR
    mean = images.mean().item()
