"""Keeps garbage collections out of the probe's thread. They run the job's finalizers, and those of Tk or SQLite fail in
any thread but their own. The threshold is raised, and the collector left on, so the job's gc.disable() always holds.
"""

from __future__ import annotations

import sys
from gc import disable, enable, get_count, get_threshold, isenabled, set_threshold

# More objects than the probe makes between two pauses.
MARGIN = 100_003

_has_gil = getattr(sys, "_is_gil_enabled", lambda: True)
_jobs: tuple[int, ...] = ()
_ours: tuple[int, ...] = ()


def hold() -> None:
    global _jobs, _ours
    # Even these calls make objects. Our thread has just been given the GIL, so no other runs meanwhile.
    must_enable = isenabled() and _has_gil()
    if must_enable:
        disable()
    if not _ours and get_threshold()[0] > 0:
        _jobs = get_threshold()
        _ours = (max(get_count()[0], _jobs[0]) + MARGIN, *_jobs[1:])
        set_threshold(*_ours)
    if must_enable:
        enable()


def release() -> None:
    """A threshold that the job has set meanwhile stays."""
    global _ours
    if _ours and get_threshold() == _ours:
        set_threshold(*_jobs)
    _ours = ()
