"""The variables that hold most of a process's memory, and the lines that made what they hold."""

from __future__ import annotations

import json
import os
import sys
from array import array
from collections import Counter
from collections.abc import Iterator

from . import native, tensors
from .cause import Location
from .containers import spoken
from .effort import pause
from .heap import MAX_NODES, Entry, Place, Snapshot, Walk
from .hints import Any
from .roots import Root, user_roots
from .tensors import Payload

MAX_HOLDERS = 12
MIN_BYTES = 1 << 20
MAX_BLOCKS = 32  # of each holder, whose lines are looked up
# A part of a variable is named in its place if it has this share of it.
PART_SHARE = 0.8
_OF_IPYTHON = {"In", "Out", "exit", "quit", "get_ipython", "open"}


class _Census(Walk):
    """Counts each buffer once, leaves out those on a device, and keeps each node's path and address."""

    def __init__(self) -> None:
        super().__init__(Snapshot())
        self.paths: dict[int, str] = {}
        self.addresses, self.own_sizes = array("Q"), array("d")

    def _note(self, path: str, value: Any) -> frozenset[str]:
        return frozenset()

    def _set_down(self, path: str, value: Any) -> Any:
        queued = super()._set_down(path, value)
        if type(queued) is not Payload:
            return queued
        try:
            address = tensors.host_address(value)
        except Exception:
            address = 0
        return None if address is None else queued._replace(address=address)

    def _weigh(self, payload: Payload, place: Place) -> float:
        return super()._weigh(payload, place._replace(path=""))

    def _visit(self, place: Place, value: Any) -> tuple[Entry, list[tuple[str, Any]]] | None:
        found = super()._visit(place, value)
        if found:
            if place.path and not place.library and (place.depth == 0 or found[0].length):
                self.paths[len(self.addresses)] = place.path
            self.addresses.append(value.address if type(value) is Payload else id(value))
            self.own_sizes.append(found[0].size)
        return found


def _roots() -> Iterator[Root]:
    """IPython has each result under several names, and a variable of the user's says more than any of them."""
    results = vars(sys.modules["__main__"]).get("_oh")
    is_notebook = type(results) is dict
    for root in user_roots():
        if not is_notebook or not (root[0].startswith("_") or root[0] in _OF_IPYTHON):
            yield root
    for number in list(results or ()) if is_notebook else ():
        yield f"Out[{number}]", dict.get(results or {}, number), ""


def _members(census: _Census, roots: list[int]) -> dict[int, list[tuple[float, int]]]:
    """The nodes below each of those roots, with the bytes that each stands for."""
    members: dict[int, list[tuple[float, int]]] = {root: [] for root in roots}
    root_of, weights = array("i"), array("d")
    for node, parent in enumerate(census.parents):
        root_of.append(node if parent < 0 else root_of[parent])
        weights.append(census.weights[node] * (1 if parent < 0 else weights[parent]))
        if root_of[node] in members:
            members[root_of[node]].append((weights[node] * census.own_sizes[node], node))
        if node % 2000 == 1999:
            pause()
    return members


def _describe(census: _Census, root: int, members: list[tuple[float, int]]) -> dict[str, Any]:
    total = census.sizes[root]
    named = [node for _, node in members if node in census.paths and census.sizes[node] >= PART_SHARE * total]
    is_whole = census.paths[root].startswith("Out[")
    path = next((path for node in reversed(named) if not is_whole and (path := census.paths[node])[-1] != "]"), "")
    # Of small blocks only some have a sample, and those stand for the others of about their size.
    largest = sorted(members, reverse=True)[:MAX_BLOCKS]
    lines: Counter[Location] = Counter()
    for amount, node in largest:
        if line := native["line_of"](census.addresses[node]):
            lines[os.fsdecode(line[0]), line[1]] += int(amount)
    pause()
    found = sum(lines.values())
    scale = total / found if found > total / 20 else 1
    places = [{"file": file, "line": line, "bytes": scale * amount} for (file, line), amount in lines.most_common(3)]
    return {"name": spoken(path or census.paths[root]), "bytes": total, "locations": places}


def message() -> str:
    census = _Census()
    census.run(_roots(), MAX_NODES)
    roots = [node for node in census.paths if census.parents[node] < 0 and census.sizes[node] >= MIN_BYTES]
    roots = sorted(roots, key=lambda node: -census.sizes[node])[:MAX_HOLDERS]
    holders = [_describe(census, root, members) for root, members in _members(census, roots).items()]
    return json.dumps({"version": 1, "holders": holders}, ensure_ascii=False)
