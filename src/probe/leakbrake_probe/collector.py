"""Keeps garbage collections out of the probe's thread. They run the job's finalizers, and those of Tk or SQLite fail in
any thread but their own. The threshold is raised, and the collector left on, so the job's gc.disable() always holds.
"""

from __future__ import annotations

import sys
from gc import disable, enable, get_count, get_threshold, isenabled, set_threshold

# More objects than the probe makes between two pauses.
MARGIN = 100_003

has_gil = getattr(sys, "_is_gil_enabled", lambda: True)
_job_thresholds: tuple[int, ...] = ()
_raised_thresholds: tuple[int, ...] = ()


def hold() -> None:
    global _job_thresholds, _raised_thresholds
    # Even these calls make objects. Our thread has just been given the GIL, so no other runs meanwhile.
    must_enable = isenabled() and has_gil()
    if must_enable:
        disable()
    if not _raised_thresholds and get_threshold()[0] > 0:
        _job_thresholds = get_threshold()
        _raised_thresholds = (max(get_count()[0], _job_thresholds[0]) + MARGIN, *_job_thresholds[1:])
        set_threshold(*_raised_thresholds)
    if must_enable:
        enable()


def release() -> None:
    """A threshold that the job has set meanwhile stays."""
    global _raised_thresholds
    if _raised_thresholds and get_threshold() == _raised_thresholds:
        set_threshold(*_job_thresholds)
    _raised_thresholds = ()
