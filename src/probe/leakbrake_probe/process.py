"""Tells the daemon what /proc cannot: imports in progress, files made in /dev/shm, and Python's signal handlers."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import sys

from . import inherited_term_handlers, shm_inodes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Link

MAX_INODES_PER_MESSAGE = 1000

_module_count = 0
_told_signals: tuple[Link | None, str] = (None, "")


def _is_importing() -> bool:
    """By the locks of imports. A look at every module would copy their pages after a fork."""
    global _module_count
    before, _module_count = _module_count, len(sys.modules)
    return _module_count != before and bool(getattr(sys.modules.get("_frozen_importlib"), "_module_locks", None))


def _report_signals(link: Link) -> None:
    global _told_signals
    signals = [number for number in range(1, _signal.NSIG) if callable(_signal.getsignal(number))]
    on_term = _signal.getsignal(_signal.SIGTERM)
    is_own = callable(on_term) and not any(on_term is handler for handler in inherited_term_handlers)
    text = f'{{"version": 1, "signals": {signals}, "own_term_handler": {str(is_own).lower()}}}'
    if (link, text) != _told_signals:
        link.send(text)
        _told_signals = link, text


def report(link: Link) -> None:
    if _is_importing():
        link.send('{"version": 1, "importing": true}')
    while batch := shm_inodes[:MAX_INODES_PER_MESSAGE]:
        link.send(f'{{"version": 1, "shm_inodes": {batch}}}')
        del shm_inodes[: len(batch)]
    _report_signals(link)
