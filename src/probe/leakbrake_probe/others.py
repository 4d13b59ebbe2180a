"""Causes that need no snapshot: open figures, a stopped collector, and what the stacks alone can tell."""

from __future__ import annotations

import ast
import gc
import sys
from collections.abc import Iterator

from .cause import Cause, Location, Span, size
from .heap import Snapshot
from .source import Source, last_name, locations
from .stacks import Profile
from .steps import loaded


class Figures:
    def __init__(self) -> None:
        self.counts: list[int] = []

    def observe(self, snapshot: Snapshot) -> None:
        helpers = loaded("matplotlib._pylab_helpers")
        self.counts.append(len(helpers.Gcf.figs) if helpers else 0)

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        if self.counts[-1] > self.counts[0] > 1:
            more = self.counts[-1] - self.counts[0]
            summary = f"pyplot has {self.counts[-1]} figures open, {more} more than {span.seconds:.0f} s ago."
            makers = source.calls(lambda name: name in ("figure", "subplots", "subplot_mosaic"))
            lines = locations(makers or source.calls(lambda name: name.endswith("plot")))
            yield Cause("open_figures", summary, "Call plt.close(figure) after saving it.", lines)


def uncollected(source: Source) -> Cause | None:
    if (gc.isenabled() and gc.get_threshold()[0] > 0) or gc.get_count()[0] < 200:
        return None
    summary = f"The garbage collector is off, so cycles are never freed; {gc.get_count()[0]} objects have piled up."
    lines = locations(source.calls(lambda name: name in ("disable", "set_threshold")))
    return Cause("uncollected_cycles", summary, "Call gc.collect() every few steps, or break the cycles.", lines)


def _only_waits(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and last_name(node.value.func) == "sleep"


def allocating_lines(profile: Profile, source: Source) -> list[Location]:
    """Samples crowd on a line that waits, but the memory is that of the work beside it."""
    lines = []
    for location, _ in profile.grown.most_common(6):
        site, loop = source.statement_at(location), source.loop_around(location)
        if not site or not _only_waits(site.node):
            lines.append(location)
        elif loop:
            lines += [(loop.path, node.lineno) for node in getattr(loop.node, "body", []) if not _only_waits(node)]
    return lines


def blow_up(profile: Profile, source: Source, taken: float, steps: int) -> Cause | None:
    lines = allocating_lines(profile, source)
    if not lines:
        return None
    loop = source.loop_around(lines[0])
    header = [loop.location] if loop else []
    took = f"the job has grown by {size(taken)}."
    if profile.while_tracing > profile.growth / 2 and steps >= 2:
        summary = f"This line traces or compiles again on each pass, and {took}"
        return Cause("recompile", summary, "Create the compiled function once, outside the loop.", lines)
    if profile.while_tracing > profile.growth / 2 and loop:
        summary = f"This Python loop is being unrolled into a graph while it is traced, and {took}"
        advice = "Use one tensor operation, or the framework's own loop (tf.range, tf.while_loop, jax.lax.scan)."
        return Cause("unrolled_loop", summary, advice, header + lines)
    if steps >= 2:
        return None
    summary = f"The job has grown by {size(taken)} in one climb, and this line is allocating"
    summary += f", in the loop at line {loop.node.lineno}." if loop else "."
    advice = "Work in smaller pieces, or keep less of each."
    if loop and "torch" in sys.modules:
        advice = "Autograd keeps every pass's intermediates: hoist what does not change, vectorise, or checkpoint."
    return Cause("allocation", summary, advice, lines[:1] + header + lines[1:])
