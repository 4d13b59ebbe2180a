"""The scene of a leaker beside a steady job, for the tests and the benchmark. It exhausts the machine."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from harness import hog

SWAP_DEVICE = "/dev/nvme0n3"

if not os.environ.get("LEAKBRAKE_IN_GUEST"):
    raise SystemExit("this exhausts memory and changes cgroups, so it runs only in the guest: make check-vm")


def counter(path, key):
    return int(re.search(rf"^{key}:?\s+(\d+)", Path(path).read_text(), re.MULTILINE)[1])


def oom_kills():
    return counter("/proc/vmstat", "oom_kill")


def share_of_ram(share):
    """In MiB."""
    return int(counter("/proc/meminfo", "MemTotal") * share / 1024)


def steady(more=""):
    return hog(f"-b {share_of_ram(0.55)} {more}")


def leaker(more=""):
    return hog(f"-r 40 {more}")


@contextlib.contextmanager
def swap(enabled):
    if enabled:
        subprocess.run(["mkswap", "-q", SWAP_DEVICE, "400000"], check=True)
        subprocess.run(["swapon", SWAP_DEVICE], check=True)
    try:
        yield
    finally:
        if enabled:
            subprocess.run(["swapoff", SWAP_DEVICE], check=True)
