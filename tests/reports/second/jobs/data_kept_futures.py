"""Futures stay in a list after their results have been used."""

import random
from concurrent.futures import ThreadPoolExecutor

from pace import steps


def simulate(seed):
    rng = random.Random(seed)
    return [rng.getrandbits(31) for _ in range(6000)]  # NEAR


def main():
    futures, best = [], 0
    with ThreadPoolExecutor(4) as executor:
        for step in steps(0.1):
            futures.append(executor.submit(simulate, step))  # LEAK
            best = max(best, max(futures[-1].result()))


main()
