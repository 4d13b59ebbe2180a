"""A job's figures for a tracker. A thread fetches them, so that the training loop never waits for the daemon."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _link

_INTERVAL_S = 1.0
_STALE_S = 10.0
_PREFIX = "leakbrake/"
_OF_MEMORY = {"rate_per_s": "growth_bytes_per_s", "per_step": "growth_bytes_per_step"}


def flatten(view: dict[str, Any]) -> dict[str, float]:
    figures = {key: view.get(key) for key in ("mem_bytes", "peak_bytes", "limit_bytes", "gpu_bytes")}
    figures.update(time_left_s=view.get("eta_s"), is_leaking=view["verdict"] in ("leak", "runaway"))
    for resource in view["resources"]:
        place = {"memory": "", "gpu": f"gpu_{resource['device']}_"}.get(resource["kind"])
        if place:
            figures.update({f"{place}bytes": resource["used"], f"{place}peak_bytes": resource["peak"]})
        for key, name in _OF_MEMORY.items() if place is not None else ():
            figures[f"{place}{name}"] = 0 if resource["verdict"] == "steady" else resource[key]
    return {_PREFIX + key: float(value) for key, value in figures.items() if value is not None}


class Reader:
    def __init__(self, fetch: Callable[[], dict[str, Any]]) -> None:
        self._fetch = fetch
        self._latest: tuple[float, dict[str, float]] = (0.0, {})
        self._pid = 0  # that has the thread
        self._stop = threading.Event()

    def take(self, view: dict[str, Any]) -> None:
        self._latest = time.monotonic(), flatten(view)

    def _keep_fetching(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # those are for the job's own threads
        while not self._stop.is_set():
            with contextlib.suppress(_link.Error, ValueError):
                self.take(self._fetch())
            self._stop.wait(_INTERVAL_S)

    def start(self) -> None:
        if self._pid != os.getpid():
            self._pid, self._stop = os.getpid(), threading.Event()
            threading.Thread(target=self._keep_fetching, name="leakbrake metrics", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def read(self) -> dict[str, float]:
        self.start()
        taken_s, figures = self._latest
        return dict(figures) if time.monotonic() - taken_s < _STALE_S else {}
