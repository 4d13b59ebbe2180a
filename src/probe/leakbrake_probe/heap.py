"""A snapshot of what the job's variables hold.

It walks from roots, breadth first, and never asks the collector for all objects: that list can make the job raise
SystemError, and it copies every shared page of a forked worker. Of a large container it visits only a sample, so its
cost follows the heap's structure and not its size.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import time
import types
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from . import tensors
from .stacks import is_users, outward, threads, variables
from .steps import namespace

MAX_USER_NODES = 60_000
MAX_LIBRARY_NODES = 60_000
MAX_LINK_NODES = 10_000
MAX_NAMED = 10_000
SLICE_NODES = 500
NAMED_ITEMS = 24  # a container with more is sampled
SAMPLE_ITEMS = 12
SKIPPED_ITEMS = 6
LARGEST_CACHE_SAMPLED = 200_000
DEEPEST = 14

_ATOMS = {int, float, complex, bool, type(None)}
_SKIPPED = (types.ModuleType, types.CodeType, types.BuiltinFunctionType, types.GetSetDescriptorType)
_LEAF = object()
_Child = tuple[str, Any]


@dataclass
class Entry:
    """What was found at one path, with all that hangs below it."""

    kind: str
    owner: str  # the class that has it as an attribute
    size: float = 0
    length: int | None = None
    bound: int | None = None
    traits: frozenset[str] = frozenset()
    in_library: bool = False


@dataclass
class Snapshot:
    entries: dict[str, Entry] = field(default_factory=dict)
    # Objects that the frameworks' own modules look into, by trait and path. Dropped as soon as they have.
    notable: dict[str, dict[str, Any]] = field(default_factory=dict)
    cut_off: list[str] = field(default_factory=list)  # the user's paths that go on below the deepest level


def _label(key: object) -> str:
    return f"[{key!r:.40}]" if type(key) in (str, int) else "[...]"


def _items(value: Any, cls: type) -> tuple[int, list[_Child]] | None:
    """Its length and its newest items. Only the base class's methods run, never the job's own code.

    A sample leaves out the very newest: a variable may have had one of them a moment ago, and it was counted there.
    """
    if issubclass(cls, dict):
        length = dict.__len__(value)
        pairs = list(islice(reversed(dict.items(value)), NAMED_ITEMS))
        if length <= NAMED_ITEMS:
            return length, [(_label(key), item) for key, item in pairs]
        return length, [("", pair) for pair in pairs[SKIPPED_ITEMS : SKIPPED_ITEMS + SAMPLE_ITEMS]]
    base: Any = next((base for base in (list, tuple, deque, set, frozenset) if issubclass(cls, base)), None)
    if base is None:
        return None
    length = base.__len__(value)
    if length <= NAMED_ITEMS:
        return length, [
            (f"[{index}]", item) for index, item in enumerate(list(islice(base.__iter__(value), NAMED_ITEMS)))
        ]
    if base in (list, tuple):
        return length, [
            ("", item) for item in base.__getitem__(value, slice(-SKIPPED_ITEMS - SAMPLE_ITEMS, -SKIPPED_ITEMS))
        ]
    newest_first = getattr(base, "__reversed__", base.__iter__)(value)
    return length, [("", item) for item in list(islice(newest_first, SKIPPED_ITEMS, SKIPPED_ITEMS + SAMPLE_ITEMS))]


def _attributes(value: Any, cls: type) -> list[_Child]:
    if issubclass(cls, type):
        return [(f".{name}", item) for name, item in list(type.__getattribute__(value, "__dict__").items())]
    if cls is types.FunctionType:
        cells = zip(value.__code__.co_freevars, value.__closure__ or ())
        closed = [(f".{name}", item) for name, cell in cells for item in gc.get_referents(cell)]
        names = reversed(value.__code__.co_varnames[: value.__code__.co_argcount])
        return closed + [(f".{name}", item) for name, item in zip(names, reversed(value.__defaults__ or ()))]
    if cls.__dictoffset__:
        own = object.__getattribute__(value, "__dict__")
        named = [(f".{name}", item) for name, item in list(islice(dict.items(own), 500))]
        return named + ([("", value.__traceback__)] if issubclass(cls, BaseException) else [])
    slots = [slot for slot in vars(cls).values() if type(slot) is types.MemberDescriptorType]
    if slots and "__slots__" in vars(cls):
        return [(f".{slot.__name__}", slot.__get__(value)) for slot in slots]
    return [("", item) for item in gc.get_referents(value)[:50] if not issubclass(type(item), type)]


class _Walk:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.seen = {id(vars(module)) for module in list(sys.modules.values()) if type(module) is types.ModuleType}
        self.in_library = False

    def _open(self, value: Any, entry: Entry) -> list[_Child]:
        """Fills in the entry, and returns what to visit next. Unnamed items of a container are a sample."""
        cls: Any = type(value)
        if tensors.is_opaque(cls):
            return []
        if cls is functools._lru_cache_wrapper:
            _, _, entry.bound, entry.length = value.cache_info()
            entry.kind = "cache"
            if not entry.length or entry.length > LARGEST_CACHE_SAMPLED:
                return []
            referents = gc.get_referents(value)
            if entry.bound is not None:  # it lists a key, a result and perhaps a type for each link
                per_link = len(referents) // max(entry.length, 8) or 2
                return [
                    ("", referents[i : i + per_link])
                    for i in range(0, min(entry.length, SAMPLE_ITEMS) * per_link, per_link)
                ]
            table = next(item for item in referents if type(item) is dict and len(item) >= entry.length)
            return [("", pair) for pair in list(islice(reversed(table.items()), SAMPLE_ITEMS))]
        found = _items(value, cls)
        if found is None:
            entry.size = object.__sizeof__(value) + 32
            return _attributes(value, cls)
        entry.length, entry.bound = found[0], value.maxlen if cls is deque else None
        entry.size = 64 + entry.length * (40 if issubclass(cls, (dict, set)) else 8)
        return found[1]

    def _note(self, path: str, value: Any) -> frozenset[str]:
        """Under every name that it has, and of a tensor only its graph."""
        traits = tensors.traits(value)
        for trait in traits if path else ():
            self.snapshot.notable.setdefault(trait, {})[path] = value.grad_fn if trait == "autograd" else value
        return traits

    def _set_down(self, path: str, value: Any) -> Any:
        """What to queue. A buffer is measured now and let go: while we hold it, the job cannot resize or close it."""
        if type(value) is memoryview:
            return None
        try:
            payload = tensors.payload(value)
            return (
                value
                if payload is None
                else (_LEAF, id(value), type(value).__name__, *payload, *self._note(path, value))
            )
        except Exception:
            return None

    def _visit(self, path: str, value: Any, owner: str) -> tuple[Entry, list[_Child]] | None:
        """None for what has been seen before."""
        cls = type(value)
        entry, identity, children = Entry(cls.__name__, owner, in_library=self.in_library), id(value), []
        if cls is tuple and value and value[0] is _LEAF:
            _, identity, entry.kind, entry.size, entry.length, *traits = value
            entry.traits = frozenset(traits)
        elif not issubclass(cls, type) or self._is_wanted_class(value):
            with contextlib.suppress(Exception):  # it changed under us, or is of a kind that we did not expect
                entry.traits = self._note(path, value)
                children = [] if identity in self.seen else self._open(value, entry)
        is_new = identity not in self.seen
        self.seen.add(identity)
        return (entry, children) if is_new else None

    def run(self, roots: Iterable[_Child], most: int, deepest: int = DEEPEST) -> float:
        """Returns the size of the first root."""
        # Flat lists of numbers and strings. An object for each node would count towards a full collection, and that
        # holds a job with a large heap for a second.
        values: deque[Any] = deque()
        places: deque[tuple[str, int, float, int, str]] = deque()
        for path, value in roots:
            values.append(self._set_down(path, value))
            places.append((path, -1, 1.0, 0, ""))
        sizes: list[float] = []
        parents: list[tuple[int, float]] = []
        traits: dict[int, frozenset[str]] = {}
        named: dict[int, Entry] = {}
        while values and len(sizes) < most:
            value, (path, parent, weight, depth, owner) = values.popleft(), places.popleft()
            cls, index = type(value), len(sizes)
            if cls in (int, float) and parent >= 0:
                sizes[parent] += weight * 24
            found = None if cls in _ATOMS or issubclass(cls, _SKIPPED) else self._visit(path, value, owner)
            if not found:
                continue
            entry, children = found
            sizes.append(entry.size)
            parents.append((parent, weight))
            if entry.traits:
                traits[index] = entry.traits
            if path and entry.length and (entry.kind != "str" or entry.length > 4096) and len(named) < MAX_NAMED:
                named[index] = self.snapshot.entries.setdefault(path, entry)
            sampled = bool(entry.length and children and not children[0][0])
            scale = (entry.length or 1) / len(children) if sampled else 1.0
            if depth == deepest and path and children and not self.in_library:
                self.snapshot.cut_off.append(path)
            for label, child in children if depth < deepest and len(values) < most else ():
                holder = value.__name__ if issubclass(cls, type) else cls.__name__ if label[:1] == "." else owner
                places.append((path + label if path and not sampled else "", index, scale, depth + 1, holder))
                values.append(self._set_down(places[-1][0], child))
            value = child = found = None
            children.clear()
            if index % SLICE_NODES == 0:
                time.sleep(0.002)
        for index in reversed(range(len(sizes))):
            parent, weight = parents[index]
            if index in named:
                named[index].size, named[index].traits = sizes[index], traits.get(index, frozenset())
            if parent >= 0:
                sizes[parent] += sizes[index] * weight
                if index in traits:
                    traits[parent] = traits[index].union(traits.get(parent, ()))
        return sizes[0] if sizes else 0

    def _is_wanted_class(self, cls: type) -> bool:
        return self.in_library or _is_users_module(sys.modules.get(cls.__module__))


def _is_users_module(module: object) -> bool:
    names = namespace(module)
    path = names.get("__file__")
    return names.get("__name__") == "__main__" or (type(path) is str and is_users(path))


def _globals(names: dict[str, Any], prefix: str) -> Iterator[_Child]:
    return ((prefix + name, value) for name, value in list(names.items()) if not name.startswith("__"))


def user_roots() -> Iterator[_Child]:
    """A function's variables are written as `train():losses`."""
    yield from _globals(vars(sys.modules["__main__"]), "")
    for frame in (frame for thread in threads() for frame in reversed(list(outward(thread)))):
        code = frame.f_code
        if is_users(code.co_filename):
            yield from _globals(variables(frame), "" if code.co_name == "<module>" else f"{code.co_name}():")
    for name, module in list(sys.modules.items()):
        if name != "__main__" and _is_users_module(module):
            yield from _globals(namespace(module), f"{name}.")


def _library_roots() -> Iterator[_Child]:
    """Only what could be a store: a library has too many functions and classes to look into them all."""
    stores = (dict, list, set, deque, functools._lru_cache_wrapper)
    for frame in (frame for thread in threads() for frame in outward(thread)):
        if frame.f_code.co_name != "<module>" and not is_users(frame.f_code.co_filename):
            yield from _globals(variables(frame), f"{frame.f_code.co_name}():")
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] not in ("leakbrake_probe", "sys", "linecache"):
            yield from (root for root in _globals(namespace(module), f"{name}.") if issubclass(type(root[1]), stores))


def link_size(links: list[Any]) -> float:
    """What one link of a chain holds by itself. The first takes what all share, and the last stands for the rest."""
    walk, sizes = _Walk(Snapshot()), []
    for link, following in zip(links, links[1:]):
        walk.seen.add(id(following))
        walk.seen.discard(id(link))
        sizes.append(walk.run([("", link)], MAX_LINK_NODES, MAX_LINK_NODES))
    return min(sizes[1:], default=0)


def take_snapshot(with_libraries: bool) -> Snapshot:
    snapshot = Snapshot()
    walk = _Walk(snapshot)
    walk.run(user_roots(), MAX_USER_NODES)
    if with_libraries:
        walk.in_library = True
        walk.run(_library_roots(), MAX_LIBRARY_NODES)
    return snapshot
