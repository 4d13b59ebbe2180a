"""Containers and tensors that keep growing."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from . import libraries
from .cause import Cause, Location, Span, size
from .heap import Entry
from .source import Site, Source, last_name, locations

_MAX_DESCRIBED = 4
# Less than this for each item, and its views pin nothing of note.
_MIN_PINNED = 4096
_MIN_COPIED_ITEMS = 1000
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
        adding = [site for site in source.additions(name, entry.owner, path_key(path)) if site.repeats]
        found = in_own_function(adding, path) or adding
        found = found or source.uses(name) or [site for site in source.assignments(name, entry.owner) if site.repeats]
        if found:
            # A method may serve many objects, so the call on this one comes next.
            holder = names[index + 1] if index + 1 < len(names) else "self"
            return locations(found[:1], source.uses(holder)[:1] if holder != "self" else [], found[1:])
    return locations(source.assignments(names[-1])) if names else []


def _is_hooks(path: str) -> bool:
    return re.search(r"\._\w*hooks$", path) is not None


def _hook_lines(source: Source) -> list[Location]:
    sites = source.calls(lambda name: name.startswith("register_") and name.endswith("hook"))
    helper = sites[0].function if sites else ""
    callers = source.calls(lambda name: name == helper) if helper else []
    # A helper that returns the handle leaves its removal to the caller.
    return locations(callers, sites) if sites and sites[0].inside(ast.Return) else locations(sites, callers)


def _is_private(path: str, entry: Entry, source: Source) -> bool:
    """Whether a library fills it, and not the user's code."""
    name = path_names(path)[0]
    if entry.in_library and entry.library:
        return True
    return bool(entry.library or name.startswith("_")) and not source.additions(name, entry.owner, None)


def _private_lines(path: str, entry: Entry, source: Source, callers: dict[str, Location]) -> list[Location]:
    if entry.in_library:
        caller = callers.get(path.rpartition("():")[0])
        return libraries.lines_behind_call(caller, source) if caller else []
    names = path_names(path)[1:] or path_names(path)
    adding = [site for name in names for site in source.additions(name, "", None) if site.repeats]
    made = libraries.lines_behind_object(names, source) or locations(source.calls(entry.owner.__eq__)[:1])
    return locations(adding[:1]) + made or adding_lines(path, entry, source)


def _container_advice(entry: Entry, each: float) -> tuple[str, str]:
    """What to add to the summary, and the advice."""
    if "exception" in entry.traits:
        return (
            " Each has an exception, which keeps the variables of the functions that raised it.",
            "Keep the exception's text, such as repr(error) or traceback.format_exc(), and not the exception.",
        )
    if "view" in entry.traits and each > _MIN_PINNED:
        return (
            " Each has a view, which keeps the whole of a much larger array.",
            "Write the part into one array that is made beforehand. .clone() or .copy() frees the large one too, but "
            "many small copies can pin freed heap.",
        )
    if entry.kind == "cache":
        return "", "Give the cache a maxsize, or keys that repeat."
    if entry.kind in ("dict", "defaultdict", "OrderedDict", "Counter"):
        return "", "Delete each entry once it has been used. If it is a cache, bound it, as functools.lru_cache does."
    if entry.kind == "set":
        return "", "Discard each item once it has been used, or clear the set now and then."
    return "", "Clear it when its items have been used, keep only a summary, or give it a bound (deque(maxlen=...))."


def _describe(path: str, first: Entry, last: Entry, grown: float, span: Span, lines: list[Location]) -> Cause:
    length, added = last.length or 0, (last.length or 0) - (first.length or 0)
    name = spoken(path)
    if _is_hooks(path):
        summary = f"{name} gains {span.pace(added, 'hooks')} and has {length}; each keeps alive what it captures."
        advice = "Register the hook once, or call remove() on the handle that registering returns."
        return Cause("hooks", summary, advice, lines)
    gain, held = f"{name} gains {span.pace(added, 'items')}", min(last.size, span.most_bytes)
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
        summary = f"{name} ({last.kind}) grew by {size(grown)} in {span.seconds:.0f} s, and holds {size(held)}."
        return Cause("growing_tensor", summary, "Keep only the part that is used, or write it to disk.", lines, grown)
    each = grown / max(added, 1)
    summary = f"{gain}, of {size(each)} each; it has {length} and holds about {size(each * length)}."
    if last.bound is None:
        reason, advice = _container_advice(last, each)
        return Cause("growing_container", summary + reason, advice, lines, grown)
    summary += f" It stops at {last.bound} items, about {size(each * last.bound)}."
    return Cause(
        "bounded_container", summary, "Lower the bound if that is too much.", lines, grown, each * (last.bound - length)
    )


def find(
    snapshots: list[dict[str, Entry]], span: Span, source: Source, callers: dict[str, Location], clues: set[str]
) -> Iterator[Cause]:
    """The largest that grow, and the largest with one of the traits in `clues`."""
    growing = []
    by_identity = [{entry.identity: entry for entry in entries.values() if entry.identity} for entries in snapshots]
    for path, last in snapshots[-1].items():
        found = (entries.get(path) or known.get(last.identity) for entries, known in zip(snapshots, by_identity))
        history = [entry for entry in found if entry]
        lengths = [entry.length or 0 for entry in history]
        if len(history) < 2 or lengths[-1] <= lengths[0] or lengths != sorted(lengths):
            continue
        # A batch of varying size can be larger once by chance.
        if last.kind not in _SEQUENCES and len(set(lengths)) < min(3, len(snapshots)):
            continue
        grown = min(last.size, span.most_bytes) / lengths[-1] * (lengths[-1] - lengths[0])
        hidden_weight = bool(last.traits & {"autograd", "keras_model"}) or path.endswith("hooks")
        growing.append((grown, hidden_weight and not last.in_library, path, history[0], last))
    growing.sort(key=lambda item: item[0], reverse=True)
    weighty = [item for item in growing if item[1]][:_MAX_DESCRIBED]
    plain = [item for item in growing if not item[1]]
    suspects = [item for item in plain[_MAX_DESCRIBED:] if item[4].traits & clues][:1]
    for grown, _, path, first, last in weighty + plain[:_MAX_DESCRIBED] + suspects:
        is_private = not _is_hooks(path) and _is_private(path, last, source)
        if _is_hooks(path):
            lines = _hook_lines(source)
        else:
            lines = _private_lines(path, last, source, callers) if is_private else adding_lines(path, last, source)
        cause = _describe(path, first, last, grown, span, lines)
        cause.holder, cause.traits = spoken(path), last.traits
        if is_private and cause.kind in ("growing_container", "growing_tensor") and last.kind != "cache":
            cause.advice = libraries.advice_for_holder(last.library, path)
        if not last.in_library or cause.grown is not None:
            yield cause


def most_objects(entries: dict[str, Entry], source: Source) -> tuple[str, list[Location]] | None:
    """The container whose Python objects fill most pages, and the lines that fill it."""
    candidates = [(entry.size, path) for path, entry in entries.items() if entry.kind in _SEQUENCES]
    candidates = [item for item in candidates if (entries[item[1]].length or 0) >= _MIN_COPIED_ITEMS]
    if not candidates:
        return None
    path = max(candidates)[1]
    entry, name = entries[path], path_names(path)[0]
    made = source.assignments(name, entry.owner)[:1] + source.additions(name, entry.owner, None)[:1]
    reads = source.find(lambda site: not site.assigned() and site.repeats and _indexes(site.node, name), name)
    text = f"{spoken(path)}, a {entry.kind} of {entry.length} items"
    return text, locations(made, sorted(reads, key=lambda site: -len(site.around))[:1])


def _indexes(node: ast.AST, name: str) -> bool:
    return any(isinstance(part, ast.Subscript) and last_name(part) == name for part in ast.walk(node))
