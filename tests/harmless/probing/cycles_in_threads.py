"""Threads make cyclic garbage that holds a threading.local. On 3.11, sys._current_frames() can deadlock on it."""
# python: /usr/bin/python3
# why after: 3

import threading
import time


class Client:
    def __init__(self):
        self.local, self.me = threading.local(), self
        self.local.session = 1


def work():
    step = 0
    while time.monotonic() < end:
        step, _, _ = step + 1, Client(), [[item] for item in range(step % 7)]
        time.sleep(0.0005)


end = time.monotonic() + 20
for _ in range(3):
    threading.Thread(target=work).start()
work()
