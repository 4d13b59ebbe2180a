"""PyTorch: autograd graphs that are carried from step to step, and torch.compile."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Iterator

from .cause import Cause, Span
from .containers import in_own_function, path_key, path_names, spoken
from .effort import pause
from .heap import Snapshot
from .hints import Any
from .source import Site, Source, locations
from .steps import loaded

_MAX_TENSORS = 64
_MAX_NODES = 100_000
_LEAF = 2**63  # the sequence number of a parameter's node is beyond this


def _reaches(start: Any, wanted: int) -> bool:
    """Nodes are numbered as they are made, so the search goes oldest first and never past the wanted one."""
    pending = [(start._sequence_nr(), start)]
    seen: set[int] = set()
    while pending and len(seen) < _MAX_NODES:
        for node, _ in heapq.heappop(pending)[1].next_functions:
            number = _LEAF if node is None else node._sequence_nr()
            if number == wanted:
                return True
            if wanted < number < _LEAF and number not in seen:
                seen.add(number)
                heapq.heappush(pending, (number, node))
                if len(seen) % 2000 == 0:
                    pause()
    return False


class Autograd:
    """A variable carries its graph along if the node that it had at the last snapshot is within its graph now."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.carried: dict[str, int] = {}  # snapshots in a row

    def observe(self, snapshot: Snapshot) -> None:
        for path, node in list(snapshot.notable.get("autograd", {}).items())[:_MAX_TENSORS]:
            number, before = node._sequence_nr(), self.numbers.get(path)
            if before is not None and before != number:
                self.carried[path] = self.carried.get(path, 0) + 1 if _reaches(node, before) else 0
            self.numbers[path] = number

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        def assignments(path: str) -> tuple[list[Site], list[Site]]:
            """All of them, and those that are made on each pass."""
            sites = source.assignments(path_names(path)[0], key=path_key(path))
            own = in_own_function(sites, path)
            looped = [site for site in own if site.in_loop]
            return (own, looped) if looped else (sites, [site for site in sites if site.repeats])

        # Of several names for one tensor, the carrier is the one that was also set before the loop.
        paths = [path for path, times in self.carried.items() if times > 0]
        paths.sort(key=lambda path: operator.eq(*assignments(path)))
        if paths:
            summary = f"{spoken(paths[0])} still holds the autograd graph of {span.seconds:.0f} s ago"
            summary += ", and each pass adds to it."
            advice = "Carry its value and not its history: use .item() for a running total, or .detach() for a state."
            lines = [site for path in paths for site in assignments(path)[1]]
            yield Cause("autograd_graph", summary, advice, locations(lines), holder=spoken(paths[0]))


class Compile:
    def __init__(self) -> None:
        self.counts: list[int] = []

    def observe(self, snapshot: Snapshot) -> None:
        utils = loaded("torch._dynamo.utils")
        self.counts.append(utils.counters.get("stats", {}).get("unique_graphs", 0) if utils else 0)

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        if self.counts[-1] - self.counts[0] < 2:
            return
        failures: list[Any] = max(list(loaded("torch._dynamo.utils").guard_failures.values()), key=len, default=[])
        reason = str(getattr(failures[-1], "reason", failures[-1])).split("#")[0].strip()[:150] if failures else ""
        summary = f"torch.compile builds {span.pace(self.counts[-1] - self.counts[0], 'new graphs')}"
        summary += f", because this no longer holds: {reason}." if reason else "."
        advice = "Pass the value that changes as a tensor, or mark the dimension that changes as dynamic."
        yield Cause("recompile", summary, advice, locations(source.calls(lambda name: name == "compile")))
