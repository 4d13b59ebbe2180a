"""Where the job's threads are, and which of that code is the user's own."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from operator import methodcaller
from types import FrameType

from . import files, get_ident, native
from .cause import Location
from .collector import has_gil
from .hints import Any, NamedTuple

ctypes: Any = None
if sys.version_info[:2] == (3, 12):
    with contextlib.suppress(ImportError):
        ctypes = __import__("ctypes")

_NOT_USERS = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)
_FUNCTION = 0x1  # CO_OPTIMIZED
_SEES_ITS_LOCALS = {"locals", "vars", "exec", "eval"}
_MAX_THREADS = 64
# Functions that are on the stack while a framework turns Python into a graph.
_TRACERS = {"func_graph_from_py_func", "trace_to_jaxpr_dynamic", "trace_to_jaxpr", "backend_compile", "compile_inner"}
_TRACERS |= {"backend_compile_and_load", "lower_jaxpr_to_module"}


@functools.lru_cache(maxsize=8192)
def is_users(path: str) -> bool:
    if path == getattr(sys.modules["__main__"], "__file__", None) and path.endswith(".py"):
        return not path.startswith(_NOT_USERS)
    parts = path.split(os.sep)
    in_package = "site-packages" in parts or "dist-packages" in parts or "__autograph_generated" in path
    in_package = in_package or (parts[-2:-1] == ["leakbrake"] and parts[-1].startswith("_"))  # our own module
    return not (in_package or path.startswith(_NOT_USERS) or (path.startswith("<") and path != "<string>"))


def resident_bytes(with_shared: bool = False) -> int:
    pages = files.read("/proc/self/statm", 256).split()
    return (int(pages[1]) - (0 if with_shared else int(pages[2]))) * os.sysconf("SC_PAGE_SIZE")


def _current_frames() -> dict[int, FrameType]:
    """Of the job's threads. With ours among them, the result would be in a cycle, and keep them all."""
    frames = _all_frames()
    frames.pop(get_ident(), None)
    return frames


def _all_frames() -> dict[int, FrameType]:
    if not has_gil():
        return {}  # another thread's frames would change as we read them
    if sys.version_info >= (3, 12):
        return sys._current_frames()
    # A collection inside that call can deadlock. These calls all run in C, so no thread sees the collector off.
    call = methodcaller("__call__")
    plans = {True: iter((gc.disable, sys._current_frames, gc.enable)), False: iter((sys._current_frames,))}
    results = list(map(call, chain.from_iterable(map(plans.__getitem__, map(call, [gc.isenabled])))))
    frames: dict[int, FrameType] = results[len(results) // 2]
    return frames


def threads() -> list[FrameType]:
    """The innermost frame of each of the job's threads, the first thread first."""
    return list(reversed(_current_frames().values()))[:_MAX_THREADS]


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


@functools.cache
def _variable_reader() -> Any:
    """Python 3.12 can read one variable of a frame with no effect on it, but only from C."""
    if ctypes is None:
        return None
    return ctypes.PYFUNCTYPE(*[ctypes.py_object] * 3)(("PyFrame_GetVar", ctypes.pythonapi))


def _is_being_traced() -> bool:
    """A trace or profile callback writes the copy of a frame's variables back to it, gaps included."""
    frames = (frame for thread in threads() for frame in outward(thread))
    return any(
        frame.f_trace or "frame" in frame.f_code.co_varnames[: min(frame.f_code.co_argcount, 2)] for frame in frames
    )


def variables(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    if not code.co_flags & _FUNCTION or sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    found = {}
    if read := _variable_reader():
        for name in names:
            with contextlib.suppress(NameError):
                found[name] = read(frame, name)
    elif _SEES_ITS_LOCALS.isdisjoint(code.co_names):
        # This fills the dictionary that locals() gives, which would then keep the values alive.
        copy = frame.f_locals
        found = dict(copy)
        if not _is_being_traced():
            copy.clear()
    return found


def _before_autograph(frame: FrameType) -> Location | None:
    """TensorFlow runs a rewritten copy of the user's function, and keeps a map back to the original."""
    for caller in outward(frame):
        if caller.f_code.co_name == "converted_call":
            lines = getattr(variables(caller).get("converted_f"), "ag_source_map", {})
            origin = lines.get((frame.f_code.co_filename, frame.f_lineno))
            if origin:
                return origin.loc.filename, origin.loc.lineno
    return None


def user_lines(innermost: FrameType) -> Iterator[Location]:
    for frame in outward(innermost):
        path = frame.f_code.co_filename
        location = _before_autograph(frame) if "__autograph_generated" in path else (path, frame.f_lineno or 0)
        if location and location[1] and is_users(location[0]):
            yield location


def _page_faults(thread: int) -> int | None:
    known = getattr(sys.modules.get("threading"), "_active", {})
    with contextlib.suppress(OSError, KeyError):
        return int(files.read(f"/proc/self/task/{known[thread].native_id}/stat", 1024).rpartition(b")")[2].split()[7])
    return None


class _Stack(NamedTuple):
    """It has no frame: one that we kept while reading a file would keep its variables past their function's end."""

    thread: int
    lines: list[Location]
    functions: list[str]


def _stacks_without_frames() -> list[_Stack] | None:
    """None where the frames themselves are needed. The collector is held off, so it cannot run inside the call."""
    if not native or not has_gil():
        return None
    stacks = []
    for thread, places in native["stacks"](sys._current_frames)[-_MAX_THREADS:]:
        if any("__autograph_generated" in code.co_filename for code, _ in places):
            return None
        if thread != get_ident():
            lines = [(code.co_filename, line) for code, line in places if line > 0 and is_users(code.co_filename)]
            stacks.append(_Stack(thread, lines, [code.co_name for code, _ in places]))
    return stacks


def _stacks() -> list[_Stack]:
    if (stacks := _stacks_without_frames()) is not None:
        return stacks
    frames = list(_current_frames().items())[-_MAX_THREADS:]
    return [
        _Stack(thread, list(user_lines(frame)), [caller.f_code.co_name for caller in outward(frame)])
        for thread, frame in frames
    ]


class Profile:
    """Books each rise of the resident size to the user's lines that ran just before and after it."""

    def __init__(self) -> None:
        self.grown: Counter[Location] = Counter()
        self.while_tracing = 0.0
        self.seen: set[Location] = set()
        self.functions: set[str] = set()
        self.first = self.highest = resident_bytes()
        self._before: list[Location] = []
        self._first_faults: dict[int, int] = {}

    def _allocating(self, stacks: list[_Stack]) -> list[_Stack]:
        """Of several threads, one that waits in a read takes next to no page faults."""
        faults = {stack.thread: _page_faults(stack.thread) for stack in stacks if len(stacks) > 1}
        taken = {key: count - self._first_faults.setdefault(key, count) for key, count in faults.items() if count}
        most = max(taken.values(), default=0)
        return [stack for stack in stacks if taken.get(stack.thread, most) >= most / 10]

    def sample(self) -> None:
        stacks = [stack for stack in _stacks() if stack.lines]
        for stack in stacks:
            self.seen.update(stack.lines)
        busy = [stack for stack in stacks if stack.functions[0] not in ("wait", "_wait_for_tstate_lock", "join")]
        now = [stack.lines[0] for stack in self._allocating(busy or stacks)]
        resident = resident_bytes()
        rise, self.highest = max(resident - self.highest, 0), max(resident, self.highest)
        for location in now + self._before if rise else ():
            self.grown[location] += rise // len(now + self._before)
        functions = {name for stack in stacks for name in stack.functions}
        self.functions |= functions
        if functions & _TRACERS:
            self.while_tracing += rise
        self._before = now

    def skip(self) -> None:
        """Leaves out what has come since the last sample, such as a snapshot's own memory."""
        rise = max(resident_bytes() - self.highest, 0)
        self.first += rise
        self.highest += rise

    @property
    def growth(self) -> int:
        return self.highest - self.first
