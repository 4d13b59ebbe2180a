"""Runs as a job. For each name that it reads, it does a burst of that work and answers with its processor time."""

import ctypes
import socket
import sys
import time

import numpy as np
import torch

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
batch, small = torch.ones(64, 256), np.ones(300)


def steps():
    for _ in range(20):
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()


def operations():
    for _ in range(5000):
        (small * 2 + small).sum()


def answer(name, *arguments):
    if name == "pair_ns":
        pair_ns = ctypes.CDLL("./pairs.so").pair_ns
        pair_ns.restype = ctypes.c_double
        return pair_ns(*map(int, arguments))
    if name == "record":
        return int(not sys.modules["leakbrake_probe"]._start_recorder())
    began = time.process_time()
    {"steps": steps, "operations": operations}[name]()
    return time.process_time() - began


with socket.socket(socket.AF_UNIX) as link:
    link.connect(sys.argv[1])
    for line in link.makefile():
        link.sendall(b"%r\n" % answer(*line.split()))
