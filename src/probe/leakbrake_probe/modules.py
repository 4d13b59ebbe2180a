"""Which modules are the user's own. They are found from one another: a look at all of a framework's thousands would
copy their pages after a fork."""

from __future__ import annotations

import functools
import sys
import types

from .hints import Any
from .stacks import is_users, outward, threads
from .steps import namespace

_MAX_MODULES = 300
_MAX_NAMES = 2000


def _is_users(names: dict[str, Any]) -> bool:
    path = names.get("__file__")
    return names.get("__name__") == "__main__" or (type(path) is str and is_users(path))


@functools.lru_cache(maxsize=4096)
def library_of(module_name: str) -> str:
    """The package's name; nothing for a module of the user's."""
    return "" if _is_users(namespace(sys.modules.get(module_name))) else module_name.partition(".")[0]


def _home(value: Any) -> dict[str, Any]:
    """The names of the module that it is, or that it comes from."""
    cls = type(value)
    if cls is types.FunctionType:
        return namespace(sys.modules.get(value.__module__))
    if issubclass(cls, types.ModuleType):
        return namespace(value)
    name = type.__getattribute__(value if issubclass(cls, type) else cls, "__dict__").get("__module__")
    return namespace(sys.modules.get(name)) if type(name) is str else {}


def users_modules() -> list[dict[str, Any]]:
    """The names of each, those of the main script first."""
    running = [frame.f_globals for thread in threads() for frame in outward(thread)]
    pending = [vars(sys.modules["__main__"]), *running]
    found: dict[int, dict[str, Any]] = {}
    for names in pending:  # it grows
        if id(names) not in found and len(found) < _MAX_MODULES and _is_users(names):
            found[id(names)] = names
            pending += {id(home): home for home in map(_home, list(names.values())[:_MAX_NAMES])}.values()
    return list(found.values())
