"""Objects that each hold the one before, as in a graph of plain Python nodes or a linked list. No container grows."""

from __future__ import annotations

import ast
import re
import types
from collections.abc import Callable, Iterator

from .cause import Cause, Span, size
from .containers import adding_lines, spoken
from .effort import pause
from .heap import Entry, Snapshot, link_size
from .hints import Any
from .roots import user_roots
from .source import Source, locations

_MAX_CHAINS = 16
_MAX_LINKS = 500_000  # of all chains, in one snapshot
_LONGEST_HOP = 4
_SLICE_LINKS = 2000
_PART = re.compile(r"\.\w+|\[-?\d+\]|\['[^'\\]*'\]")
_BASES = (tuple, list, dict)


def _getter(part: str) -> Callable[[Any], Any]:
    """It never runs the job's own code, such as a property."""
    if part[0] == "[":
        key = ast.literal_eval(part[1:-1])

        def item(value: Any) -> Any:
            base: Any = next(base for base in _BASES if issubclass(type(value), base))
            return dict.get(value, key) if base is dict else base.__getitem__(value, key)

        return item
    name, plain = part[1:], set()

    def attribute(value: Any) -> Any:
        cls = type(value)
        if id(cls) not in plain:
            found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
            if found is not None and type(found) is not types.MemberDescriptorType:
                raise AttributeError(name)
            plain.add(id(cls))
        return object.__getattribute__(value, name)

    return attribute


def _follow(value: Any, getters: list[Callable[[Any], Any]]) -> Any:
    """None at the chain's end."""
    try:
        for getter in getters:
            value = getter(value)
    except (AttributeError, LookupError, TypeError, StopIteration):
        return None
    return value


def _split(parts: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The way to a chain's head, and the hop that then repeats to the end of the path."""
    for start in range(len(parts)):
        rest = parts[start:]
        for period in range(1, min(_LONGEST_HOP, len(rest) // 2) + 1):
            if rest[period:] == rest[:-period]:
                return tuple(parts[:start]), tuple(rest[:period])
    return None


def _length(head: Any, hop: list[Callable[[Any], Any]], most: int) -> int:
    """A ring is noticed by a mark that moves on at each power of two, and counts as no chain."""
    link, mark, length = head, None, 0
    while link is not None and length < most:
        length += 1
        mark = link if length & (length - 1) == 0 else mark
        link = _follow(link, hop)
        if link is mark:
            return 0
        if length % _SLICE_LINKS == 0:
            pause()
    return length


class Chains:
    def __init__(self) -> None:
        self.lengths: dict[tuple[str, str], list[int]] = {}  # by path and hop
        self.links: dict[tuple[str, str], Entry] = {}

    def observe(self, snapshot: Snapshot) -> None:
        roots = {path: value for path, value, _ in user_roots()} if snapshot.cut_off else {}
        found = set()
        for path in snapshot.cut_off[:: len(snapshot.cut_off) // 1000 + 1]:
            starts = (part.start() for part in _PART.finditer(path))
            root = next((path[:start] for start in starts if path[:start] in roots), "")
            if root and (split := _split(_PART.findall(path[len(root) :]))):
                found.add((len(split[0]), root, *split))
        budget = _MAX_LINKS
        for _, root, way, hop in sorted(found)[:_MAX_CHAINS]:
            getters, key = list(map(_getter, hop)), (root + "".join(way), "".join(hop))
            links = [_follow(roots[root], list(map(_getter, way)))]
            lengths = self.lengths.setdefault(key, [])
            lengths.append(_length(links[0], getters, budget))
            budget -= lengths[-1]
            if key not in self.links and lengths[-1] > lengths[0]:
                for _ in range(3):
                    links.append(_follow(links[-1], getters))
                self.links[key] = Entry(type(links[0]).__name__, "", link_size(links))

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        for (path, hop), link in self.links.items():
            lengths = self.lengths[path, hop]
            # One that is built anew in each step can be longer once by chance.
            if lengths != sorted(lengths) or len(set(lengths)) < 3:
                continue
            added = lengths[-1] - lengths[0]
            summary = f"{spoken(path)} leads through `{hop}` to a chain of {lengths[-1]} {link.kind} objects, which "
            summary += f"gains {span.pace(added, 'links')}, of about {size(link.size)} each."
            advice = (
                "Carry the value and not the object that remembers its past, or cut the link once it has been used."
            )
            linking = [
                site for name in re.findall(r"\.(\w+)", hop) for site in source.assignments(name) if site.repeats
            ]
            lines = adding_lines(path, link, source)
            yield Cause(
                "growing_chain", summary, advice, lines + locations(linking), added * link.size, holder=spoken(path)
            )
