"""Starts the probe in a job that is already running, and switches it off again. It all runs in the probe's thread."""

from __future__ import annotations

import atexit
import os
import sys
from _thread import get_native_id

from . import collector, native, wrappers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FORKED_WITHOUT_EXEC = 0x40

probe: Any = sys.modules[__package__]


def _is_forked() -> bool:
    flags = native["read_file"](b"/proc/self/stat", 1024).rpartition(b")")[2].split()[6]
    return bool(int(flags) & FORKED_WITHOUT_EXEC)


def _note_main_thread() -> None:
    if get_native_id() == os.getpid():
        probe._main_thread = probe.get_ident()


def _set_up(functions: dict[str, Any]) -> None:
    native.update(functions)
    atexit.register(probe.finish)
    probe.monotonic, probe.sleep, probe.get_ident = native["monotonic"], native["sleep"], native["get_ident"]
    from . import turn  # noqa: F401 - the package calls it by this name

    probe._hook_subprocess()
    probe._hook_shared_memory()
    if _is_forked():
        probe.inherited.update(name for name in probe.FRAMEWORKS if name in sys.modules)
        probe.inherited_term_handlers.append(probe._signal.getsignal(probe._signal.SIGTERM))
    os.register_at_fork(before=_note_main_thread, after_in_child=probe._note_inheritance)


def _tick(generation: int, question: bytes) -> float:
    if question != b"1 off":
        return float(probe._tick(generation, question))
    collector.hold()
    try:
        probe.is_off = True
        wrappers.switch(False)
        if answers := sys.modules.get(f"{__package__}.answers"):
            answers.close()
    finally:
        collector.release()
    return 0


def start(functions: dict[str, Any]) -> Callable[[int, bytes], float]:
    if not native:
        _set_up(functions)
    wrappers.switch(True)
    probe.is_off = False
    probe.no_recorder = probe._start_recorder()
    from . import effort

    effort.Account.taken += effort.faulted_bytes()  # this thread is new, so all of them are ours
    return _tick
