"""target.py KIND - checks its own work. It answers each real-time signal with a dot, and exits with 0 on TERM."""

import ctypes
import hashlib
import logging  # noqa: F401 - for its hooks of a fork
import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
import warnings

libc = ctypes.CDLL(None, use_errno=True)
DATA = bytes(range(256)) * 4096


def answer(*_):
    os.write(1, b".")


def allocate():
    copies = [bytearray(DATA[: 600 + size * 997]) for size in range(200)]
    assert all(DATA.startswith(copy) for copy in copies)
    return sum(math.sin(i) for i in range(500))


def compute():
    """Without the GIL, and with it."""
    return hashlib.pbkdf2_hmac("sha256", b"a", b"b", 20_000), pow(3, 2**1500, 2**1500 - 1)


def fork():
    child = os.fork()
    if child == 0:
        os._exit(7)
    return os.waitpid(child, 0)[1], subprocess.call(["true"])


def sleep():
    """Raw calls, which Python does not make again. No signal is sent to this one."""
    for call in (lambda: libc.usleep(30_000), lambda: libc.poll(None, 0, 30)):
        start = time.monotonic()
        assert call() == 0, os.strerror(ctypes.get_errno())
        assert time.monotonic() - start >= 0.03


def load_libraries():
    libc.dlopen.restype = ctypes.c_void_p
    return libc.dlclose(ctypes.c_void_p(libc.dlopen(b"libstdc++.so.6", 2)))


def repeat(work):
    first = work()
    while True:
        assert work() == first


def beside(work):
    threading.Thread(target=repeat, args=(work,), daemon=True).start()


def wait_for_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


KINDS = {
    "malloc": lambda: repeat(allocate),
    "threads": lambda: (beside(allocate), beside(load_libraries), repeat(allocate)),
    "c_call": lambda: repeat(compute),
    "forking": lambda: repeat(fork),
    "raw_sleep": lambda: repeat(sleep),
    "sleep": lambda: time.sleep(1e6),
    "read": lambda: os.read(os.pipe()[0], 1),
    "select": lambda: select.select([], [], []),
    "lock": lambda: (beside(allocate), wait_for_lock()),
}

warnings.simplefilter("always")
signal.signal(signal.SIGRTMIN, answer)
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
os.write(1, b"!")
KINDS[sys.argv[1]]()
sys.exit("its wait has ended")
