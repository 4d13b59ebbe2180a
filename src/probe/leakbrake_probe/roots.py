"""Where a snapshot starts: the variables of the user's code, and those of libraries."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Iterator

from .cause import Location
from .hints import Any
from .modules import users_modules
from .stacks import is_users, outward, threads, user_lines, variables
from .steps import namespace

Root = tuple[str, Any, str]  # a path, its value, and the library whose variable it is


def _globals(names: dict[str, Any], prefix: str, library: str = "") -> Iterator[Root]:
    return ((prefix + name, names.get(name), library) for name in list(names) if not name.startswith("__"))


def user_roots() -> Iterator[Root]:
    """A function's variables are written as `train():losses`."""
    main, *others = users_modules()
    yield from _globals(main, "")
    for frame in [frame for thread in threads() for frame in reversed(list(outward(thread)))]:
        code = frame.f_code
        if is_users(code.co_filename):
            yield from _globals(variables(frame), "" if code.co_name == "<module>" else f"{code.co_name}():")
    for names in others:
        yield from _globals(names, f"{names.get('__name__')}.")


def running_library_roots(callers: dict[str, Location]) -> Iterator[Root]:
    for frame in [frame for thread in threads() for frame in reversed(list(outward(thread)))]:
        code = frame.f_code
        if code.co_name != "<module>" and not is_users(code.co_filename):
            if caller := next(user_lines(frame), None):
                callers[code.co_name] = caller
            library = str(frame.f_globals.get("__name__")).partition(".")[0]
            yield from _globals(variables(frame), f"{code.co_name}():", library)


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
