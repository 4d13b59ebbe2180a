"""TensorFlow: graphs that gain ops, functions that are traced again, and what a running graph keeps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from .cause import Cause, Location, Span, size
from .containers import path_names, spoken
from .heap import Snapshot
from .hints import Any
from .source import Source, locations
from .stacks import is_users, outward, threads, variables
from .steps import loaded

_OPS_SAMPLED = 200
_MAX_OPS = 50_000


def _made_at(op: Any) -> Location | None:
    frames = [frame for frame in op.traceback or () if is_users(frame.filename)]
    return (frames[-1].filename, frames[-1].lineno) if frames else None


class Graphs:
    def __init__(self) -> None:
        self.first: dict[int, int] = {}
        self.added = self.total = 0
        self.lines: Counter[Location] = Counter()

    def observe(self, snapshot: Snapshot) -> None:
        ops = loaded("tensorflow.python.framework.ops")
        default = [ops._default_graph_stack._global_default_graph] if ops else []
        for graph in filter(None, [*default, *snapshot.notable.get("tf_graph", {}).values()]):
            added = graph.version - self.first.setdefault(id(graph), graph.version)
            if added > self.added and not graph.building_function:
                self.added, self.total = added, graph.version
                self.lines = Counter(filter(None, map(_made_at, graph.get_operations()[-min(added, _OPS_SAMPLED) :])))

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        if self.added >= 2:
            where = "all" if len(self.lines) == 1 else "most"
            summary = f"The TensorFlow graph gains {span.pace(self.added, 'ops')} and has {self.total}"
            summary += f"; {where} of the new ones are made on this line."
            advice = "Build the op once before the loop, and feed it through a placeholder."
            yield Cause("graph_ops", summary, advice, [line for line, _ in self.lines.most_common()])


def _changing_arguments(function: Any) -> str:
    before, last = (trace.function_type.parameters for trace in list(function._function_cache.values())[-2:])
    changed = [name for name in last if name in before and last[name].type_constraint != before[name].type_constraint]
    return " and ".join(f"`{name}`" for name in changed)


class Traces:
    def __init__(self) -> None:
        self.counts: dict[str, list[int]] = {}
        self.arguments: dict[str, str] = {}

    def observe(self, snapshot: Snapshot) -> None:
        for path, function in snapshot.notable.get("tf_function", {}).items():
            counts = self.counts.setdefault(path, [])
            counts.append(function.experimental_get_tracing_count())
            if counts[-1] - counts[0] >= 2:
                self.arguments[path] = ""
                self.arguments[path] = _changing_arguments(function)

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        for path, arguments in self.arguments.items():
            counts, names = self.counts[path], path_names(path)
            summary = (
                f"{spoken(path)} gains {span.pace(counts[-1] - counts[0], 'traces')} and keeps {counts[-1]} graphs"
            )
            summary += f"; its argument {arguments} is a new Python value or shape each time." if arguments else "."
            advice = "Pass it as a tensor of a fixed shape, or give tf.function an input_signature."
            lines = locations(source.calls(names[0].__eq__) or source.uses(names[-1]), source.definitions(names[0]))
            yield Cause("retrace", summary, advice, lines)


def _running_graph() -> Any:
    for thread in threads():
        if thread.f_code.co_name == "quick_execute":
            caller = next((frame for frame in outward(thread) if frame.f_code.co_name == "_call_flat"), None)
            if caller:
                return variables(caller)["self"].graph
    return None


def _bytes(tensor: Any) -> int:
    if tensor.shape.rank is None or not (tensor.dtype.is_floating or tensor.dtype.is_integer):
        return 0
    amount: int = tensor.dtype.size
    for extent in tensor.shape.as_list():
        amount *= extent or 1
    return amount


def inside_running_graph(grown: float) -> Cause | None:
    """The Python stack shows only fit(). But a loop's gradient needs what each pass pushes on a list."""
    pending, seen, looked = [_running_graph()], set(), 0
    pushed: Counter[Location] = Counter()
    made: Counter[Location] = Counter()
    while pending and looked < _MAX_OPS:
        graph = pending.pop()
        if graph is None or id(graph) in seen:
            continue
        seen.add(id(graph))
        pending += [function.graph for function in list(graph._functions.values())]
        for op in graph.get_operations()[:_MAX_OPS]:
            looked += 1
            kept = op.type == "TensorListPushBack"
            for tensor in [op.inputs[1]] if kept else op.outputs:
                line = _made_at(tensor.op) if _bytes(tensor) > 4096 else None
                if line:
                    (pushed if kept else made)[line] += _bytes(tensor)
    ranked = (pushed or made).most_common()
    if not ranked:
        return None
    summary = (
        f"A compiled graph has taken up to {size(grown)} in one call; the ops of this line make {size(ranked[0][1])}"
    )
    summary += " on each pass of its loop, all kept for the gradient." if pushed else ", the most of any line."
    advice = "Compute what does not change once, outside the loop; or shorten the sequence, or use tf.recompute_grad."
    return Cause("graph_intermediates", summary, advice, [line for line, _ in ranked])
