"""Fit a line by gradient descent, with a tiny autograd. It needs nothing but Python.

With --leak, the running loss is summed as a graph node and not as a number, so the graph of every step stays alive.
That is `total += loss` for `total += loss.item()` in PyTorch.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import socket
import time

BATCH = 200
STEP_S = 0.05


class Node:
    """A number that remembers how it was computed."""

    def __init__(self, value: float, *inputs: tuple[Node, float]) -> None:
        self.value, self.inputs, self.grad = value, inputs, 0.0

    def __add__(self, other: Node) -> Node:
        return Node(self.value + other.value, (self, 1.0), (other, 1.0))

    def __mul__(self, other: Node) -> Node:
        return Node(self.value * other.value, (self, other.value), (other, self.value))

    def backward(self) -> None:
        pending = [(self, 1.0)]
        while pending:
            node, grad = pending.pop()
            node.grad += grad
            pending += [(source, grad * slope) for source, slope in node.inputs]


def report_step(step: int) -> None:
    """Optional: it lets leakbrake give the leak in bytes per step."""
    with contextlib.suppress(KeyError, OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(b"1 step %d" % step, socket.MSG_DONTWAIT, os.environ["LEAKBRAKE_STEP_SOCKET"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leak", action="store_true")
    parser.add_argument("--steps", type=int, default=1100)
    args = parser.parse_args()

    weight, bias, total = Node(0.0), Node(0.0), Node(0.0)
    for step in range(1, args.steps + 1):
        started = time.monotonic()
        loss = Node(0.0)
        for _ in range(BATCH):
            x = random.gauss(0, 1)
            error = weight * Node(x) + bias + Node(-(3 * x + 1))
            loss = loss + error * error
        loss.backward()
        for parameter in (weight, bias):
            parameter.value -= 0.01 * parameter.grad / BATCH
            parameter.grad = 0.0
        if args.leak:  # noqa: SIM108 - a line for each reads better in the alert
            total = total + loss
        else:
            total = Node(total.value + loss.value)
        report_step(step)
        time.sleep(max(0.0, STEP_S - (time.monotonic() - started)))  # as a host waits for its accelerator
    print(f"trained: y = {weight.value:.2f} x + {bias.value:.2f}, mean loss {total.value / args.steps / BATCH:.3f}")


if __name__ == "__main__":
    main()
