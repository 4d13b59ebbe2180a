"""The modules that a search needs, which are loaded only then."""

from __future__ import annotations

import os
import sys
from _thread import allocate_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

FORK_PATIENCE_S = 2.0
# All that it takes from the standard library, each after those that it needs itself.
_STANDARD = """keyword operator reprlib heapq collections types functools contextlib enum copyreg re json math array
    struct ctypes resource weakref copy warnings importlib ast opcode dis token tokenize linecache inspect
    dataclasses""".split()

# A fork in the middle of one of our imports would leave the child with half a module, perhaps one that it needs.
lock = allocate_lock()


def _wait_before_fork() -> None:
    if lock.acquire(timeout=FORK_PATIENCE_S):
        lock.release()


def _renew_lock() -> None:
    global lock
    lock = allocate_lock()


os.register_at_fork(before=_wait_before_fork, after_in_child=_renew_lock)


def shadowed_module() -> str | None:
    """A file of the user's that importing the rest of the probe would run in the place of the standard library's."""
    library = os.path.dirname(os.__file__)
    earlier = sys.path[: sys.path.index(library)] if library in sys.path else []
    paths = (os.path.join(entry, name) for entry in earlier for name in _STANDARD if name not in sys.modules)
    return next((path for path in paths if os.path.exists(path + ".py") or os.path.exists(path + "/__init__.py")), None)


def load_large_modules(after_each: Callable[[], None]) -> None:
    """One at a time, so that their memory is reported as it is taken. Only Python 3.12 needs ctypes."""
    ours = [f"{__package__}.{name}" for name in ("stacks", "heap", "source", "containers")]
    for name in _STANDARD + ours:
        if name != "ctypes":
            __import__(name)
            after_each()
