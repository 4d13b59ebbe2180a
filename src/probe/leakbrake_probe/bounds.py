"""How many items a growing container will stop at, where the user's code and data show that.

None of the job's own code is run: its source is read, and plain variables and lengths are looked up.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import operator
import types
from collections import deque
from collections.abc import Iterator
from itertools import islice

from . import tensors
from .containers import path_names
from .heap import Entry, Snapshot, find_along
from .hints import Any
from .roots import user_roots
from .source import Site, Source, last_name

_MAX_CONTAINERS = 4
_SAMPLED_KEYS = 8
_MAX_SEARCHED_ITEMS = 200_000
_REMOVERS = {"pop", "popleft", "popitem", "clear"}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_PLAIN = (list, tuple, dict, deque, range, set)
_TABLES = {"numpy.ndarray", "torch.Tensor", "pandas.DataFrame", "pandas.Series"}


def _length(value: Any) -> int:
    base: Any = next((base for base in _PLAIN if issubclass(type(value), base)), None)
    if base is None and _TABLES.isdisjoint(tensors.lineage(type(value))):
        raise TypeError("only the job's own code knows its length")
    return int(base.__len__(value) if base else value.shape[0])


def _evaluate(node: ast.AST, names: dict[str, Any]) -> Any:
    """Raises for anything but numbers, variables, attributes, lengths and arithmetic."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return names[node.id]
    if isinstance(node, ast.Attribute):
        owner = _evaluate(node.value, names)
        return {**vars(type(owner)), **object.__getattribute__(owner, "__dict__")}[node.attr]
    if isinstance(node, ast.Call) and last_name(node.func) in ("len", "int"):
        return (_length if last_name(node.func) == "len" else _number)(_evaluate(node.args[0], names))
    if isinstance(node, ast.Subscript) and ast.unparse(node).endswith(".shape[0]"):
        return _length(_evaluate(getattr(node.value, "value", node), names))
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_number(_evaluate(node.left, names)), _number(_evaluate(node.right, names)))
    raise TypeError("too complex")


def _number(value: Any) -> int:
    if type(value) not in (int, float):
        raise TypeError("not a number")
    return int(value)


def _names_for(site: Site, owner: Any) -> dict[str, Any]:
    """The variables that the statement sees, as far as they can be found."""
    method = next((item for item in vars(type(owner)).values() if type(item) is types.FunctionType), None)
    names = {path: value for path, value, _ in user_roots()}
    names.update(method.__globals__ if method else {})
    prefix = f"{site.function}():"
    names.update({path.removeprefix(prefix): value for path, value in names.items() if path.startswith(prefix)})
    return {**names, "self": owner}


def _changes(statements: list[ast.stmt], name: str) -> tuple[bool, bool]:
    """Whether they add to the container, and whether they take from it."""
    adds = removes = False
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and last_name(node.func.value) == name:
            adds, removes = adds or node.func.attr in ("append", "add"), removes or node.func.attr in _REMOVERS
        elif isinstance(node, ast.Subscript) and last_name(node) == name:
            adds, removes = adds or isinstance(node.ctx, ast.Store), removes or isinstance(node.ctx, ast.Del)
    return adds, removes


def _capacity_in(site: Site, name: str) -> ast.expr | None:
    """`capacity` in `if len(items) < capacity: items.append(x)`, and in `if len(items) > capacity: items.pop(0)`."""
    node = site.node
    if not isinstance(node, (ast.If, ast.While)) or not isinstance(node.test, ast.Compare) or len(node.test.ops) > 1:
        return None
    left, right, sign = node.test.left, node.test.comparators[0], type(node.test.ops[0])
    for length, capacity, below in ((left, right, (ast.Lt, ast.LtE)), (right, left, (ast.Gt, ast.GtE))):
        if isinstance(length, ast.Call) and last_name(length.func) == "len" and last_name(length.args[0]) == name:
            with_room, when_full = (node.body, node.orelse) if sign in (*below, ast.NotEq) else (node.orelse, node.body)
            return capacity if _changes(with_room, name)[0] or _changes(when_full, name)[1] else None
    return None


def _capacities(name: str, entry: Entry, source: Source) -> Iterator[tuple[Site, ast.expr]]:
    for site in source.find(lambda site: _capacity_in(site, name) is not None, name, entry.owner):
        classes = [getattr(node, "name", "") for node in site.inside(ast.ClassDef)]
        capacity = _capacity_in(site, name)
        if not capacity or not site.repeats or (classes and entry.owner not in classes):
            continue
        # A ring may compare with its position, which then wraps: `position = (position + 1) % capacity`.
        for moving in source.assignments(last_name(capacity), entry.owner) if last_name(capacity) else ():
            value = getattr(moving.node, "value", None)
            if isinstance(value, ast.BinOp) and isinstance(value.op, ast.Mod):
                capacity = value.right
        yield site, capacity


def _method(cls: type, name: str) -> Any:
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return getattr(found, "__wrapped__", found)


def _uses(dataset: Any, name: str) -> bool:
    """Whether its __getitem__ names the cache, by itself or through one other function."""
    getter = _method(type(dataset), "__getitem__")
    called = [_method(type(dataset), word) or getter.__globals__.get(word) for word in getter.__code__.co_names]
    functions = [getter, *(item for item in called if type(item) is types.FunctionType)]
    return name == "__getitem__" or any(name in function.__code__.co_names for function in functions)


def _newest_keys(cache: Any) -> list[Any]:
    if type(cache) is functools._lru_cache_wrapper:
        cache = max((item for item in gc.get_referents(cache)[:8] if type(item) is dict), key=len)
    keys = list(islice(reversed(dict.keys(cache)), _SAMPLED_KEYS))
    return [key[-1] if issubclass(type(key), (tuple, list)) else key for key in keys]  # a method's has `self` first


def _are_items_of(keys: list[Any], dataset: Any, count: int) -> bool:
    """Whether each is an index, or is in a list of the data set's, such as that of its files."""
    if all(type(key) is int or "numpy.integer" in tensors.lineage(type(key)) for key in keys):
        return all(0 <= key < count for key in keys)
    lists = [item for item in vars(dataset).values() if type(item) in (list, tuple) and len(item) == count]
    is_plain = count <= _MAX_SEARCHED_ITEMS and all(type(key) is str for key in keys)
    return is_plain and any(type(items[0]) is str and set(keys) <= set(items) for items in lists)


def _items_cached(name: str, cache: Any, dataset: Any, source: Source) -> int | None:
    measure = _method(type(dataset), "__len__")
    site = source.statement_at((measure.__code__.co_filename, measure.__code__.co_firstlineno))
    body = [node for node in getattr(site and site.node, "body", []) if not isinstance(node, ast.Expr)]
    if len(body) != 1 or not isinstance(body[0], ast.Return) or not body[0].value or not _uses(dataset, name):
        return None
    count = _number(_evaluate(body[0].value, {**measure.__globals__, "self": dataset}))
    return count if _are_items_of(_newest_keys(cache), dataset, count) else None


def _candidates(path: str, entry: Entry, snapshot: Snapshot, source: Source) -> Iterator[int | None]:
    name = path_names(path)[0]
    for site, capacity in list(_capacities(name, entry, source)):
        with contextlib.suppress(Exception):
            yield _number(_evaluate(capacity, _names_for(site, find_along(path)[0])))
    for dataset in snapshot.notable.get("dataset", {}).values():
        with contextlib.suppress(Exception):
            yield _items_cached(name, find_along(path)[1], dataset, source)


def fill_in(snapshot: Snapshot, first: dict[str, Entry], source: Source) -> None:
    """Gives a bound to the largest containers that have grown since the first snapshot, where they have one."""
    grown = [
        (entry.size, path)
        for path, entry in snapshot.entries.items()
        if entry.bound is None and not entry.in_library and (entry.identity or entry.kind == "cache")
        if path in first and (entry.length or 0) > (first[path].length or 0)
    ]
    for _, path in sorted(grown, reverse=True)[:_MAX_CONTAINERS]:
        entry = snapshot.entries[path]
        found = _candidates(path, entry, snapshot, source)
        entry.bound = next((bound for bound in found if bound and bound > (entry.length or 0) + 1), None)
