"""Tells the daemon what /proc cannot: imports in progress, files made in /dev/shm, and Python's signal handlers."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

from .steps import loaded, namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import Link

MAX_WAITING_INODES = 65536
MAX_INODES_PER_MESSAGE = 1000

_module_count = 0
_inodes: list[int] = []
_is_hooked = False
_told_signals: tuple[Link | None, list[int]] = (None, [])


def _is_importing() -> bool:
    global _module_count
    before, _module_count = _module_count, len(sys.modules)
    if _module_count == before:
        return False
    specs = (namespace(module).get("__spec__") for module in list(sys.modules.values()))
    return any(getattr(spec, "_initializing", False) for spec in specs)


def _hook_shm_open() -> None:
    """multiprocessing's SharedMemory makes its files through this, and may close them within a millisecond."""
    global _is_hooked
    module = None if _is_hooked else loaded("_posixshmem")
    if not module:
        return
    _is_hooked = True
    original = module.shm_open

    def shm_open(path: str, flags: int, *args: Any, **kwargs: Any) -> int:
        fd: int = original(path, flags, *args, **kwargs)
        if flags & os.O_CREAT and flags & os.O_EXCL and len(_inodes) < MAX_WAITING_INODES:
            _inodes.append(os.fstat(fd).st_ino)
        return fd

    module.shm_open = shm_open


def _report_signals(link: Link) -> None:
    global _told_signals
    signals = [number for number in range(1, _signal.NSIG) if callable(_signal.getsignal(number))]
    if (link, signals) != _told_signals:
        link.send(f'{{"version": 1, "signals": {signals}}}')
        _told_signals = link, signals


def report(link: Link) -> None:
    _hook_shm_open()
    if _is_importing():
        link.send('{"version": 1, "importing": true}')
    while batch := _inodes[:MAX_INODES_PER_MESSAGE]:
        link.send(f'{{"version": 1, "shm_inodes": {batch}}}')
        del _inodes[: len(batch)]
    _report_signals(link)
