"""Containers and tensors that keep growing."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .cause import Cause, Location, Span, size
from .heap import Entry
from .source import Site, Source, locations

_MAX_DESCRIBED = 4
_SEQUENCES = {"list", "tuple", "dict", "set", "deque", "defaultdict", "OrderedDict", "Counter", "cache"}


def _as_written(path: str) -> str:
    """A torch module keeps its attributes in tables of its own."""
    return re.sub(r"\._(?:modules|buffers|parameters)\['([A-Za-z_]\w*)'\]", r".\1", path)


def path_names(path: str) -> list[str]:
    """The variable and attributes of a path, the last first."""
    return re.findall(r"\w+", re.sub(r"\[.*?\]|^.*\(\):", "", _as_written(path)))[::-1]


def path_key(path: str) -> str | None:
    """`preds` for history['preds']."""
    match = re.search(r"\['([^']*)'\]$", _as_written(path))
    return match[1] if match else None


def spoken(path: str) -> str:
    function, _, name = _as_written(path).rpartition("():")
    return f"`{name}` in {function}()" if function else f"`{name}`"


def in_own_function(sites: list[Site], path: str) -> list[Site]:
    """Those in the function whose variable it is. Elsewhere, the same name is likely another variable."""
    function = path.rpartition("():")[0] if len(path_names(path)) == 1 else None
    return [site for site in sites if function in (getattr(node, "name", None) for node in site.around) and function]


def adding_lines(path: str, entry: Entry, source: Source) -> list[Location]:
    """What adds to it directly, or else what uses the nearest object on its path that the user has named."""
    names = path_names(path)
    if entry.kind == "cache":
        decorated = source.definitions(names[0])
        marks = [(site.path, mark.lineno) for site in decorated for mark in getattr(site.node, "decorator_list", [])]
        return marks + locations(source.uses(names[0]), source.assignments(names[0]))
    for index, name in enumerate(names):
        if entry.in_library and index < len(names) - 1 and "():" not in path:
            continue
        adding = [site for site in source.additions(name, entry.owner, path_key(path)) if site.repeats]
        found = in_own_function(adding, path) or adding
        found = found or source.uses(name) or [site for site in source.assignments(name, entry.owner) if site.repeats]
        if found:
            # A method may serve many objects, so the call on this one comes next.
            holder = names[index + 1] if index + 1 < len(names) else "self"
            return locations(found[:1], source.uses(holder)[:1] if holder != "self" else [], found[1:])
    return locations(source.assignments(names[-1])) if names else []


def _hook_lines(source: Source) -> list[Location]:
    sites = source.calls(lambda name: name.startswith("register_") and name.endswith("hook"))
    helper = sites[0].function if sites else ""
    callers = source.calls(lambda name: name == helper) if helper else []
    # A helper that returns the handle leaves its removal to the caller.
    return locations(callers, sites) if sites and sites[0].inside(ast.Return) else locations(sites, callers)


def _describe(path: str, first: Entry, last: Entry, grown: float, span: Span, source: Source) -> Cause:
    length, added = last.length or 0, (last.length or 0) - (first.length or 0)
    name = spoken(path)
    if re.search(r"\._\w*hooks$", path):
        summary = f"{name} gains {span.pace(added, 'hooks')} and has {length}; each keeps alive what it captures."
        advice = "Register the hook once, or call remove() on the handle that registering returns."
        return Cause("hooks", summary, advice, _hook_lines(source))
    lines = adding_lines(path, last, source)
    gain = f"{name} gains {span.pace(added, 'items')}"
    if "keras_model" in last.traits:
        advice = "Keep each trial's score and the path of its saved model, and not the model itself."
        return Cause(
            "keras_models", f"{gain} and keeps {length} Keras models alive, with their optimizers.", advice, lines
        )
    if "autograd" in last.traits:
        summary = f"{gain}; it has {length}, and each keeps its autograd graph alive."
        return Cause(
            "autograd_graph", summary, "Store .item() or .detach(), and evaluate under torch.no_grad().", lines
        )
    if last.kind not in _SEQUENCES:
        summary = f"{name} ({last.kind}) grew by {size(grown)} in {span.seconds:.0f} s, and holds {size(last.size)}."
        return Cause("growing_tensor", summary, "Keep only the part that is used, or write it to disk.", lines, grown)
    each = grown / max(added, 1)
    summary = f"{gain}, of {size(each)} each; it has {length} and holds about {size(each * length)}."
    if last.bound is None:
        advice = "Clear it when its items have been used, keep only a summary, or give it a bound (deque(maxlen=...))."
        advice = "Give the cache a maxsize, or keys that repeat." if last.kind == "cache" else advice
        return Cause("growing_container", summary, advice, lines, grown)
    summary += f" It stops at {last.bound} items, about {size(each * last.bound)}."
    return Cause(
        "bounded_container", summary, "Lower the bound if that is too much.", lines, grown, each * (last.bound - length)
    )


def find(snapshots: list[dict[str, Entry]], span: Span, source: Source) -> Iterator[Cause]:
    growing = []
    for path, last in snapshots[-1].items():
        history = [snapshot[path] for snapshot in snapshots if path in snapshot]
        lengths = [entry.length or 0 for entry in history]
        if len(history) < 2 or lengths[-1] <= lengths[0] or lengths != sorted(lengths):
            continue
        # A batch of varying size can be larger once by chance.
        if last.kind not in _SEQUENCES and len(set(lengths)) < min(3, len(snapshots)):
            continue
        grown = last.size / lengths[-1] * (lengths[-1] - lengths[0])
        hidden_weight = bool(last.traits & {"autograd", "keras_model"}) or path.endswith("hooks")
        growing.append((grown, hidden_weight and not last.in_library, path, history[0], last))
    growing.sort(key=lambda item: item[0], reverse=True)
    weighty = [item for item in growing if item[1]][:_MAX_DESCRIBED]
    for grown, _, path, first, last in weighty + [item for item in growing if not item[1]][:_MAX_DESCRIBED]:
        cause = _describe(path, first, last, grown, span, source)
        if not last.in_library or cause.grown is not None:
            yield cause
