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
import types
import weakref
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from . import monotonic, tensors
from .cause import Location
from .effort import faulted_bytes, pause
from .hints import Any, NamedTuple
from .modules import library_of
from .roots import Root, library_stores, running_library_roots, user_roots
from .tensors import Payload

MAX_NODES = 20_000  # from the user's variables, and as many again from the libraries'
MAX_QUEUED = 6000
MAX_LINK_NODES = 10_000
MAX_NAMED = 2500  # in each walk
# What each stage of a snapshot may add to the job. Later snapshots go no further, and so touch the same pages.
MAX_STAGE_BYTES = 2 << 20
SLICE_S = 0.003
NAMED_ITEMS = 24  # a container with more is sampled
SAMPLE_ITEMS = 12
SKIPPED_ITEMS = 6
LARGEST_CACHE_SAMPLED = 200_000
DEEPEST = 14
# A larger object has fields in C beside its attributes, as the blocks of a DataFrame are.
PLAIN_OBJECT_BYTES = object.__basicsize__ + 16

_ATOMS = set(map(id, (int, float, complex, bool, type(None))))  # a hash could run the code of a metaclass
_SKIPPED = (types.ModuleType, types.CodeType, types.BuiltinFunctionType, types.GetSetDescriptorType)
_Child = tuple[str, Any]


class Entry:
    """What was found at one path, with all that hangs below it."""

    __slots__ = ("bound", "identity", "in_library", "kind", "length", "library", "owner", "size", "traits")

    def __init__(self, kind: str, owner: str, size: float = 0, library: str = "", in_library: bool = False) -> None:
        self.kind, self.size = kind, size
        self.owner, self.library = owner, library  # the class that has it as an attribute, and that one's package
        self.in_library = in_library  # none of the user's variables leads to it
        self.identity = 0  # of a container, whose path depends on which functions are running
        self.length: int | None = None
        self.bound: int | None = None
        self.traits: frozenset[str] = frozenset()


class Place(NamedTuple):
    path: str
    owner: str = ""
    library: str = ""
    parent: int = -1
    weight: float = 1.0
    depth: int = 0
    item: int = -1  # the node of the sampled item that it is under; -1 if there is none, or it is that item


class _Group(tuple[Any, ...]):
    """Made by the walk, so its id means nothing."""


class _Weak(weakref.ref[Any]):
    """A queued object. If we kept a file alive, it would be closed late."""


@dataclass
class Snapshot:
    entries: dict[str, Entry] = field(default_factory=dict)
    # Objects that the frameworks' own modules look into, by trait and path. Dropped as soon as they have.
    notable: dict[str, dict[str, Any]] = field(default_factory=dict)
    cut_off: list[str] = field(default_factory=list)  # the user's paths that go on below the deepest level
    callers: dict[str, Location] = field(default_factory=dict)  # the user's line behind each running library function
    reach: list[int] = field(default_factory=list)  # how far each stage went before it had cost too much


def _label(key: object) -> str:
    short = key[:40] if type(key) is str else key
    return f"[{short!r:.40}]" if type(key) in (str, int) else "[...]"


def _items(value: Any, cls: type) -> tuple[int, list[_Child]] | None:
    """Its length and its newest items. Only the base class's methods run, never the job's own code.

    A sample leaves out the very newest: a variable may have had one of them a moment ago, and it was counted there.
    """
    if issubclass(cls, dict):
        length = dict.__len__(value)
        pairs = list(islice(reversed(dict.items(value)), NAMED_ITEMS))
        if length <= NAMED_ITEMS:
            return length, [(_label(key), item) for key, item in pairs]
        return length, [("", _Group(pair)) for pair in pairs[SKIPPED_ITEMS : SKIPPED_ITEMS + SAMPLE_ITEMS]]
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


def _referents(value: Any, but: object = None) -> list[_Child]:
    return [("", item) for item in gc.get_referents(value)[:50] if item is not but and not issubclass(type(item), type)]


def _attributes(value: Any, cls: type) -> list[_Child]:
    if issubclass(cls, type):
        return [(f".{name}", item) for name, item in list(type.__getattribute__(value, "__dict__").items())]
    if cls is types.FunctionType:
        cells = zip(value.__code__.co_freevars, value.__closure__ or ())
        closed = [(f".{name}", item) for name, cell in cells for item in gc.get_referents(cell)]
        names = reversed(value.__code__.co_varnames[: value.__code__.co_argcount])
        return closed + [(f".{name}", item) for name, item in zip(names, reversed(value.__defaults__ or ()))]
    reader = next((vars(base)["__dict__"] for base in cls.__mro__ if "__dict__" in vars(base)), None)
    if type(reader) in (types.GetSetDescriptorType, types.MemberDescriptorType):  # and not a proxy's property
        own = object.__getattribute__(value, "__dict__")
        named = [(f".{name}", item) for name, item in list(islice(dict.items(own), 500))]
        if issubclass(cls, BaseException):
            return [*named, ("", value.__traceback__)]
        return named + (_referents(value, own) if cls.__basicsize__ > PLAIN_OBJECT_BYTES else [])
    slots = [slot for slot in vars(cls).values() if type(slot) is types.MemberDescriptorType]
    if slots and "__slots__" in vars(cls):
        return [(f".{slot.__name__}", slot.__get__(value)) for slot in slots]
    return _referents(value)


@functools.lru_cache(maxsize=1024)
def _made_by(library: str) -> frozenset[str]:
    """The trait of an object that may stand for memory in a library's own code."""
    return frozenset([f"from {library}"] if library not in ("", "builtins", "collections", "numpy") else [])


def _library_of(cls: type) -> str:
    return library_of(cls.__module__) if type(cls.__module__) is str else ""


class Walk:
    def __init__(self, snapshot: Snapshot, reach: Iterable[int] = ()) -> None:
        self.snapshot = snapshot
        self.seen: set[int] = set()
        self.in_library = False
        self.reach = list(reach)
        # Flat arrays. An object for each node would count towards a full collection, and that holds a job with a large
        # heap for a second.
        self.sizes, self.parents, self.weights = array("d"), array("i"), array("d")
        self.items = array("i")  # the sampled item that each node is, or is under; or -1
        self.sampled: dict[int, int] = {}  # the node of each object and buffer in a sample

    def _begin_stage(self) -> None:
        """The roots are one stage, and what lies below them another."""
        self.work, self.first_faulted, self.paused = 0, faulted_bytes(), monotonic()
        self.most_work = self.reach.pop(0) if self.reach else None

    def _may_go_on(self) -> bool:
        self.work += 1
        if monotonic() - self.paused > SLICE_S:
            pause()
            self.paused = monotonic()
        if faulted_bytes() - self.first_faulted > MAX_STAGE_BYTES:
            self.most_work = min(self.work, self.most_work or self.work)
        return self.most_work is None or self.work < self.most_work

    def _open(self, value: Any, entry: Entry) -> list[_Child]:
        """Fills in the entry, and returns what to visit next. Unnamed items of a container are a sample."""
        cls: Any = type(value)
        if tensors.is_opaque(cls) or (cls is dict and "__spec__" in value):  # the latter has a module's names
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
                    ("", _Group(referents[i : i + per_link]))
                    for i in range(0, min(entry.length, SAMPLE_ITEMS) * per_link, per_link)
                ]
            table = next(item for item in referents if type(item) is dict and len(item) >= entry.length)
            return [("", _Group(pair)) for pair in list(islice(reversed(table.items()), SAMPLE_ITEMS))]
        found = _items(value, cls)
        if found is None:
            entry.size = object.__sizeof__(value) + 32
            entry.traits |= {"exception"} if cls is types.TracebackType else _made_by(_library_of(cls))
            return _attributes(value, cls)
        entry.length, entry.bound = found[0], value.maxlen if cls is deque else None
        entry.identity = id(value)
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
            traits = self._note(path, value) if payload else None
            if payload:
                return payload._replace(traits=payload.traits | traits) if traits else payload
            return _Weak(value) if type(value).__weakrefoffset__ else value
        except Exception:
            return None

    def _meet(self, key: int, place: Place) -> None:
        """What two items of a sample share is not there once for each item, so it is left out of the sum."""
        is_item = place.weight != 1
        if key not in self.seen and (is_item or place.item >= 0):
            self.sampled[key] = len(self.sizes)
        elif (first := self.sampled.get(key, sys.maxsize)) < len(self.sizes) and (is_item or place.item >= 0):
            is_link = self.items[first] == first and not is_item  # one item leads to another
            if self.items[first] != place.item and not is_link:
                self.weights[first] = 0
        self.seen.add(key)

    def _weigh(self, payload: Payload, place: Place) -> float:
        """A view adds only a buffer that is new."""
        key = -payload.buffer  # since a buffer may be an object too
        counts = key not in self.seen or (place.path and "view" not in payload.traits)
        if payload.identity not in self.seen:
            self._meet(key, place)
        return payload.header_bytes + (payload.buffer_bytes if counts else 0)

    def _visit(self, place: Place, value: Any) -> tuple[Entry, list[_Child]] | None:
        """None for what has been seen before."""
        cls = type(value)
        entry, identity, children = Entry(cls.__name__, place.owner, 0, place.library, self.in_library), id(value), []
        is_new = (value.identity if cls is Payload else identity) not in self.seen
        if cls is Payload:
            identity, entry.kind, entry.length, entry.traits = value.identity, value.kind, value.length, value.traits
            entry.size = self._weigh(value, place)
            is_new = is_new or bool(place.path)  # its first name may be a short-lived argument
        else:
            with contextlib.suppress(Exception):  # it changed under us, or is of a kind that we did not expect
                if not issubclass(cls, type) or self.in_library or not _library_of(value):
                    entry.traits = self._note(place.path, value)
                    children = self._open(value, entry) if is_new else []
        if cls is not _Group:
            self._meet(identity, place)
        return (entry, children) if is_new else None

    def _below(self, place: Place, value: Any, entry: Entry, children: list[_Child]) -> Iterator[tuple[Place, Any]]:
        cls = value if issubclass(type(value), type) else type(value)
        sampled = bool(entry.length and not children[0][0])
        weight = (entry.length or 1) / len(children) if sampled else 1.0
        for label, child in children:
            path = place.path + label if place.path and not sampled else ""
            is_inside = not label and entry.length is None and cls.__module__ != "builtins"  # an object written in C
            owner = (cls.__name__, _library_of(cls)) if label[:1] == "." or is_inside else (place.owner, place.library)
            below = Place(path, *owner, len(self.sizes) - 1, weight, place.depth + 1, -1 if sampled else self.items[-1])
            yield below, self._set_down(path, child)

    def _add_up(self, named: dict[int, Entry], traits: dict[int, frozenset[str]]) -> None:
        for index in reversed(range(len(self.sizes))):
            parent, own = self.parents[index], traits.pop(index, frozenset())
            if index in named:
                named[index].size, named[index].traits = self.sizes[index], own
            if parent >= 0:
                self.sizes[parent] += self.sizes[index] * self.weights[index]
                if not own <= traits.get(parent, frozenset()):
                    traits[parent] = own | traits[parent] if parent in traits else own
            if index % 2000 == 1999:
                pause()

    def run(self, roots: Iterable[Root], most: int, deepest: int = DEEPEST) -> float:
        """Returns the size of the first root."""
        del self.sizes[:], self.parents[:], self.weights[:], self.items[:]
        self.sampled.clear()
        self._begin_stage()
        queue: deque[tuple[Place, Any]] = deque()
        for path, value, library in roots:
            if id(type(value)) not in _ATOMS:
                queue.append((Place(path, "", library), self._set_down(path, value)))
            value = None
            if len(queue) >= MAX_QUEUED or not (path or self._may_go_on()):
                break
        self.snapshot.reach.append(self.most_work or sys.maxsize)
        self._begin_stage()
        traits: dict[int, frozenset[str]] = {}
        named: dict[int, Entry] = {}
        while queue and len(self.sizes) < most and self._may_go_on():
            place, value = queue.popleft()
            value = value() if type(value) is _Weak else value
            cls, index = type(value), len(self.sizes)
            if cls in (int, float) and place.parent >= 0:
                self.sizes[place.parent] += place.weight * 24
            found = None if id(cls) in _ATOMS or issubclass(cls, _SKIPPED) else self._visit(place, value)
            if not found:
                value = None
                continue
            entry, children = found
            self.sizes.append(entry.size)
            self.parents.append(place.parent)
            self.weights.append(place.weight)
            self.items.append(index if place.weight != 1 else place.item)
            if entry.traits:
                traits[index] = entry.traits
            if place.path and entry.length and (entry.kind != "str" or entry.length > 4096) and len(named) < MAX_NAMED:
                named[index] = self.snapshot.entries.setdefault(sys.intern(place.path), entry)
            if place.depth == deepest and place.path and children and not self.in_library:
                self.snapshot.cut_off.append(place.path)
            if children and place.depth < deepest and len(queue) < MAX_QUEUED:
                queue.extend(self._below(place, value, entry, children))
            value = found = None
            children.clear()
        self.snapshot.reach.append(self.most_work or sys.maxsize)
        queue.clear()
        self._add_up(named, traits)
        return self.sizes[0] if self.sizes else 0


def link_size(links: list[Any]) -> float:
    """What one link of a chain holds by itself. The first takes what all share, and the last stands for the rest."""
    walk, sizes = Walk(Snapshot()), []
    for link, following in zip(links, links[1:]):
        walk.seen.add(id(following))
        walk.seen.discard(id(link))
        sizes.append(walk.run([("", link, "")], MAX_LINK_NODES, MAX_LINK_NODES))
    return min(sizes[1:], default=0)


def find_along(path: str) -> tuple[Any, Any]:
    """The nearest object on a user's path that has the rest as an attribute, or None; and what the path leads to."""
    pending = [(name, None, value) for name, value, _ in user_roots() if path.startswith(name)]
    while pending:
        name, owner, value = pending.pop()
        if name == path:
            return owner, value
        if path[len(name)] not in ".[":
            continue
        items = _items(value, type(value))
        for label, child in items[1] if items else _attributes(value, type(value)):
            if label and path.startswith(name + label):
                pending.append((name + label, owner if items else value, child))
    raise LookupError(path)


def take_snapshot(with_libraries: bool, package: str = "", reach: Iterable[int] = ()) -> Snapshot:
    """`package` is the only library whose modules are worth a look, and `reach` that of the snapshot before."""
    snapshot = Snapshot()
    walk = Walk(snapshot, reach)
    walk.run(user_roots(), MAX_NODES)
    if with_libraries:
        walk.in_library = True
        walk.run(running_library_roots(snapshot.callers), MAX_NODES // 2)
        walk.run(library_stores(package), MAX_NODES // 2)
    return snapshot
