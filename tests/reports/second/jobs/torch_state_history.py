"""A trainer keeps a copy of the weights of every epoch."""

import copy

import torch
from pace import steps


class Train:
    def __init__(self, net):
        self.net, self.states = net, {}
        self.optimizer = torch.optim.Adam(net.parameters())

    def epoch(self):
        self.optimizer.zero_grad()
        self.net(torch.rand(16, 256)).square().mean().backward()
        self.optimizer.step()

    def run(self):
        for index in steps(0.1):
            self.epoch()
            self.states[index] = copy.deepcopy(self.net.state_dict())  # LEAK


torch.set_num_threads(1)
Train(torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Linear(256, 1))).run()
