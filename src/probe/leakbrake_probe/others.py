"""Causes that need no snapshot: open figures, waiting tasks, a stopped collector, and what the stacks can tell."""

from __future__ import annotations

import ast
import gc
import sys
from collections.abc import Iterator

from . import libraries
from .cause import Cause, Location, Span, size
from .heap import Snapshot
from .source import Source, last_name, locations
from .stacks import Profile
from .steps import loaded

_TASKS_SAMPLED = 2000
_MIN_TASKS = 10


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


class Tasks:
    """Of asyncio, that have not finished."""

    def __init__(self) -> None:
        self.counts: list[int] = []

    def observe(self, snapshot: Snapshot) -> None:
        module = loaded("asyncio.tasks")
        known = vars(module).get("_scheduled_tasks", vars(module).get("_all_tasks")) if module else None
        references = list(known.data) if known is not None else []
        sample = [reference() for reference in references[:: len(references) // _TASKS_SAMPLED + 1]]
        waiting = sum(task is not None and not task.done() for task in sample)
        self.counts.append(len(references) * waiting // max(len(sample), 1))

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        more = self.counts[-1] - self.counts[0]
        if more >= _MIN_TASKS and self.counts == sorted(set(self.counts)) and len(self.counts) >= 3:
            summary = f"asyncio gains {span.pace(more, 'waiting tasks')} and has {self.counts[-1]}"
            summary += "; each keeps its variables alive."
            advice = "Await or cancel each task, or limit their number with a Semaphore."
            lines = locations(source.calls(lambda name: name in ("create_task", "ensure_future")))
            yield Cause("waiting_tasks", summary, advice, lines, holder="tasks that are still waiting")


def uncollected(source: Source) -> Cause | None:
    if (gc.isenabled() and gc.get_threshold()[0] > 0) or gc.get_count()[0] < 200:
        return None
    summary = f"The garbage collector is off, so cycles are never freed; {gc.get_count()[0]} objects have piled up."
    lines = locations(source.calls(lambda name: name in ("disable", "set_threshold")))
    return Cause(
        "uncollected_cycles", summary, "Call gc.collect() every few steps, or break the cycles.", lines, holder="cycles"
    )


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


def blow_up(profile: Profile, source: Source, taken: float, steps: int, measured: list[Location]) -> Cause | None:
    """The recorder's lines are better than the stacks', but it cannot see through TensorFlow's rewritten code."""
    is_tracing = profile.while_tracing > profile.growth / 2
    lines = measured if measured and not is_tracing else allocating_lines(profile, source)
    if not lines:
        return None
    loop = source.loop_around(lines[0])
    header = [loop.location] if loop else []
    took = f"the job has grown by {size(taken)}."
    if is_tracing and steps >= 2:
        summary = f"This line traces or compiles again on each pass, and {took}"
        return Cause("recompile", summary, "Create the compiled function once, outside the loop.", lines)
    if is_tracing and loop:
        summary = f"This Python loop is being unrolled into a graph while it is traced, and {took}"
        advice = "Use one tensor operation, or the framework's own loop (tf.range, tf.while_loop, jax.lax.scan)."
        return Cause("unrolled_loop", summary, advice, header + lines)
    if steps >= 2:
        return None
    summary = f"The job has grown by {size(taken)} in one climb, and this line is allocating"
    summary += f", in the loop at line {loop.node.lineno}." if loop else "."
    advice = libraries.advice_for_step(profile.functions) or "Work in smaller pieces, or keep less of each."
    if loop and "torch" in sys.modules:
        advice = "Autograd keeps every pass's intermediates: hoist what does not change, vectorise, or checkpoint."
    return Cause("allocation", summary, advice, lines[:1] + header + lines[1:])
