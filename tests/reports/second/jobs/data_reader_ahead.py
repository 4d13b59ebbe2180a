"""A thread reads rows into a queue with no bound, faster than they are used."""

import os
import queue
import threading
import time

from pace import steps


class Table:
    def values(self):
        rows = queue.Queue()  # LEAK
        threading.Thread(target=self.fetch, args=[rows], daemon=True).start()
        while True:
            yield rows.get()

    def fetch(self, out):
        while True:
            out.put(os.urandom(40_000))  # NEAR
            time.sleep(0.01)


total = 0
for _, row in zip(steps(0.1), Table().values()):
    total += row[0]
