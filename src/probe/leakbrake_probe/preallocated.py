"""Arrays that were made at their full size, and take memory only as they are written, as a replay buffer's do."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator

from . import native, tensors
from .cause import Cause, Span, size
from .containers import path_names, spoken
from .heap import Snapshot, find_along
from .source import Source, locations

_MAX_ARRAYS = 8
_MIN_BYTES = 8 << 20
# An array that fills this many times faster than the job grows is one tooth of a sawtooth, and not its trend.
_MAX_RATE_FACTOR = 3


def _is_made_in_a_loop(path: str, owner: str, source: Source) -> bool:
    return any(
        site.in_loop and isinstance(site.node, ast.Assign) and not isinstance(site.assigned()[0], ast.Subscript)
        for site in source.assignments(path_names(path)[0], owner)
    )


class Preallocated:
    def __init__(self, rate: float) -> None:
        self.rate = rate
        # By address: its path, its owner's class, its size, and what was resident at each snapshot.
        self.arrays: dict[int, tuple[str, str, float, list[float]]] = {}

    def observe(self, snapshot: Snapshot) -> None:
        large = [
            (entry.size, path)
            for path, entry in snapshot.entries.items()
            if entry.kind in ("ndarray", "Tensor") and entry.size >= _MIN_BYTES and "view" not in entry.traits
        ]
        earlier, self.arrays = self.arrays, {}
        for amount, path in sorted(large, reverse=True)[:_MAX_ARRAYS] if native else ():
            with contextlib.suppress(Exception):
                if (address := tensors.host_address(find_along(path)[1])) and address not in self.arrays:
                    before = earlier[address][3] if address in earlier and earlier[address][0] == path else []
                    resident = native["resident_in"](address, amount)
                    self.arrays[address] = path, snapshot.entries[path].owner, amount, [*before, resident]

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        filling = [array for array in self.arrays.values() if array[3][-1] > array[3][0] and len(array[3]) > 2]
        filling = [array for array in filling if array[3] == sorted(array[3])]
        filling = [array for array in filling if not _is_made_in_a_loop(array[0], array[1], source)]
        grown = sum(history[-1] - history[0] for *_, history in filling)
        if not filling or 0 < _MAX_RATE_FACTOR * self.rate * span.seconds < grown:
            return
        path, owner, amount, resident = filling[0]
        others = f", as are {len(filling) - 1} more" if len(filling) > 2 else ", as is another" if filling[1:] else ""
        summary = f"{spoken(path)} was made with room for {size(amount)}, and takes that memory as it is written. "
        summary += f"It holds {size(resident[-1])} and is still being filled{others}."
        name = path_names(path)[0]
        made = [site for site in source.assignments(name, owner) if not site.repeats]
        yield Cause(
            "bounded_container",
            summary,
            "Make it smaller if that is too much.",
            locations(made[:1], source.additions(name, owner, None)),
            grown=grown,
            remaining=sum(whole - history[-1] for *_, whole, history in filling),
            holder=spoken(path),
        )
