"""Where a snapshot starts: the variables of the user's code, and those of libraries."""

from __future__ import annotations

import contextlib
import functools
import io
import sys
from collections import deque
from collections.abc import Iterator
from types import FrameType

from .cause import Location
from .effort import pause
from .hints import Any
from .modules import users_modules
from .stacks import is_users, outward, threads, user_lines, variables
from .steps import namespace

Root = tuple[str, Any, str]  # a path, its value, and the library whose variable it is
_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def _globals(names: dict[str, Any], prefix: str, library: str = "") -> Iterator[Root]:
    return ((prefix + name, names.get(name), library) for name in list(names) if not name.startswith("__"))


def _frames() -> list[FrameType]:
    """Just after a pause, since the GIL is then ours for longest. A function that returned while we held its frame
    would leave its variables with us."""
    pause()
    return [frame for thread in threads() for frame in reversed(list(outward(thread)))]


def _variables(frame: FrameType) -> dict[str, Any]:
    """Without files, whose closing must not wait for us."""
    return {name: value for name, value in variables(frame).items() if not issubclass(type(value), _FILES)}


def user_roots() -> Iterator[Root]:
    """A function's variables are written as `train():losses`."""
    pause()
    main, *others = users_modules()
    yield from _globals(main, "")
    running = [(frame.f_code.co_name, _variables(frame)) for frame in _frames() if is_users(frame.f_code.co_filename)]
    while running:
        function, names = running.pop(0)
        yield from _globals(names, "" if function == "<module>" else f"{function}():")
        del names
    for names in others:
        yield from _globals(names, f"{names.get('__name__')}.")


def running_library_roots(callers: dict[str, Location]) -> Iterator[Root]:
    running = [
        (frame.f_code.co_name, str(frame.f_globals.get("__name__")), next(user_lines(frame), None), _variables(frame))
        for frame in _frames()
        if frame.f_code.co_name != "<module>" and not is_users(frame.f_code.co_filename)
    ]
    while running:
        function, module, caller, names = running.pop(0)
        if caller:
            callers[function] = caller
        yield from _globals(names, f"{function}():", module.partition(".")[0])


def library_stores(package: str) -> Iterator[Root]:
    """Only what could be a store: a library has too many functions and classes to look into them all."""
    stores = (dict, list, set, deque, functools._lru_cache_wrapper)
    with contextlib.suppress(RuntimeError):  # the job has imported something meanwhile
        for name in sys.modules:
            library = name.partition(".")[0]
            yield "", None, ""  # the walk may pause or stop here, where we hold nothing of the job's
            if library == package or (not package and library not in ("leakbrake_probe", "sys", "linecache")):
                roots = _globals(namespace(sys.modules.get(name)), f"{name}.", library)
                yield from (root for root in roots if issubclass(type(root[1]), stores))
