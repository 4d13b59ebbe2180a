"""Finds lines in the user's source: those that add to a name, call something, or enclose a line in a loop."""

from __future__ import annotations

import ast
import linecache
import sys
import time
import tokenize
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from . import silence
from .cause import Location
from .stacks import is_users
from .steps import namespace

_MAX_FILES = 300
_LARGEST_FILE = 300_000  # the parser holds the interpreter for about 0.3 s a megabyte
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_ADDERS = {"append", "appendleft", "extend", "add", "update", "insert", "setdefault", "put", "put_nowait", "write"}


def last_name(node: ast.AST) -> str:
    """`preds` for self.preds, preds[key] and preds.setdefault(key, [])."""
    while True:
        if isinstance(node, ast.Subscript):
            node = node.value
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "setdefault":
            node = node.func.value
        else:
            return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def names_in(node: ast.AST) -> set[str]:
    return {last_name(part) for part in ast.walk(node)} - {""}


@dataclass
class Site:
    path: str
    node: ast.stmt | ast.expr
    around: tuple[ast.AST, ...]  # outermost first

    @property
    def location(self) -> Location:
        """In a chain of calls over several lines, each call is on the line of its own name."""
        node = self.node
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            return self.path, node.func.end_lineno or node.lineno
        return self.path, node.lineno

    def inside(self, kinds: type | tuple[type, ...]) -> list[ast.AST]:
        return [node for node in self.around if isinstance(node, kinds)]

    @property
    def function(self) -> str:
        return next((getattr(node, "name", "") for node in reversed(self.inside(_FUNCTIONS))), "")

    @property
    def in_loop(self) -> bool:
        return bool(self.inside(_LOOPS))

    @property
    def repeats(self) -> bool:
        return self.in_loop or (bool(self.inside(_FUNCTIONS)) and self.function != "__init__")

    def assigned(self) -> list[ast.expr]:
        node = self.node
        targets = node.targets if isinstance(node, ast.Assign) else []
        if isinstance(node, (ast.AugAssign, ast.AnnAssign)):
            targets = [node.target]
        return [part for target in targets for part in (target.elts if isinstance(target, ast.Tuple) else [target])]


def _sites(path: str, node: ast.AST, around: tuple[ast.AST, ...]) -> Iterator[Site]:
    if isinstance(node, (ast.stmt, ast.Call)):
        yield Site(path, node, around)
    for child in ast.iter_child_nodes(node):
        yield from _sites(path, child, (*around, node) if isinstance(node, (ast.stmt, ast.Lambda)) else around)


def _cells() -> list[str]:
    """A notebook's cells, the newest first. They have no files, and linecache keeps their text with no time."""
    entries = list(linecache.cache.items()) if "IPython" in sys.modules else []
    return [path for path, entry in reversed(entries) if entry[1:2] == (None,) and "ipykernel" in path]


def _parse(path: str) -> list[Site]:
    try:
        if path == "<string>":
            arguments = getattr(sys, "orig_argv", [])
            text = arguments[arguments.index("-c") + 1]
        elif path in _cells():
            text = "".join(linecache.getlines(path))
        else:
            with tokenize.open(path) as file:
                text = file.read(_LARGEST_FILE + 1)
        # Parsing warns of bad escapes again. Warnings about this made-up file can only be ours.
        silence(module="<leakbrake>")
        return list(_sites(path, ast.parse(text, "<leakbrake>"), ())) if len(text) <= _LARGEST_FILE else []
    except (OSError, ValueError, SyntaxError, RecursionError):
        return []


class Source:
    """The user's files, parsed when first needed. `seen` are lines that were seen running, which rank first."""

    def __init__(self, seen: set[Location]) -> None:
        self.seen = seen
        self._files: dict[str, list[Site]] = {}

    def _file(self, path: str) -> list[Site]:
        if path not in self._files:
            self._files[path] = _parse(path)
            time.sleep(0.001)
        return self._files[path]

    def _all(self) -> Iterator[Site]:
        modules = (namespace(module).get("__file__") for module in list(sys.modules.values()))
        paths = [path for path, _ in self.seen] + _cells()
        paths += [path for path in modules if type(path) is str and path.endswith(".py")]
        for path in list(dict.fromkeys(filter(is_users, paths)))[:_MAX_FILES]:
            yield from self._file(path)

    def _was_near(self, site: Site) -> bool:
        block = (site.inside(_LOOPS + _FUNCTIONS) or [site.node])[-1]
        first, last = getattr(block, "lineno", 0), getattr(block, "end_lineno", 0)
        return any(path == site.path and first <= line <= last for path, line in self.seen)

    def find(self, wanted: Callable[[Site], bool], owner: str = "", key: str | None = None) -> list[Site]:
        """`owner` is the class whose methods rank first, and `key` the subscript that does."""

        def rank(site: Site) -> tuple[bool, ...]:
            in_owner = any(getattr(node, "name", "") == owner for node in site.inside(ast.ClassDef))
            parts = [site.node.func] if isinstance(site.node, ast.Call) else site.assigned()
            has_key = any(
                isinstance(node, ast.Constant) and node.value == key for part in parts for node in ast.walk(part)
            )
            return site.repeats, key is not None and has_key, in_owner, self._was_near(site), site.in_loop

        return sorted(filter(wanted, self._all()), key=rank, reverse=True)

    def calls(self, wanted: Callable[[str], bool]) -> list[Site]:
        return self.find(lambda site: isinstance(site.node, ast.Call) and wanted(last_name(site.node.func)))

    def assignments(self, name: str, owner: str = "", key: str | None = None) -> list[Site]:
        return self.find(lambda site: any(last_name(target) == name for target in site.assigned()), owner, key)

    def definitions(self, name: str) -> list[Site]:
        return self.find(lambda site: isinstance(site.node, ast.FunctionDef) and site.node.name == name)

    def additions(self, name: str, owner: str, key: str | None) -> list[Site]:
        def adds(site: Site) -> bool:
            node = site.node
            if isinstance(node, ast.Call):
                return (
                    isinstance(node.func, ast.Attribute)
                    and node.func.attr in _ADDERS
                    and last_name(node.func.value) == name
                )
            targets = [target for target in site.assigned() if last_name(target) == name]
            if not targets or isinstance(node, ast.AugAssign) or isinstance(targets[0], ast.Subscript):
                return bool(targets)
            value = getattr(node, "value", None)
            return value is not None and name in names_in(value)

        return self.find(adds, owner, key)

    def uses(self, name: str) -> list[Site]:
        """Calls of it or of its methods, and calls that it is passed to: all of which may add to it."""

        def uses(site: Site) -> bool:
            node = site.node
            if not isinstance(node, ast.Call) or not site.repeats or last_name(node.func) in ("len", "print", "sum"):
                return False
            receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return name in map(last_name, [node.func, *receiver, *node.args, *(word.value for word in node.keywords)])

        return self.find(uses)

    def statement_at(self, location: Location) -> Site | None:
        path, line = location
        covering = (site for site in self._file(path) if site.node.lineno <= line <= (site.node.end_lineno or 0))
        return max(
            (site for site in covering if isinstance(site.node, ast.stmt)), key=lambda s: len(s.around), default=None
        )

    def loop_around(self, location: Location) -> Site | None:
        site = self.statement_at(location)
        for node in reversed((*site.around, site.node) if site else ()):
            if isinstance(node, _FUNCTIONS):
                break
            if isinstance(node, _LOOPS):
                return Site(location[0], node, ())
        return None

    def names_in_use(self) -> set[str]:
        """In the statements that were seen running, and in the headers of the loops around them."""
        names: set[str] = set()
        for site in filter(None, map(self.statement_at, self.seen)):
            for node in (*site.inside(ast.For), site.node):
                names |= names_in(node.iter if isinstance(node, ast.For) else node)
        return names


def locations(*groups: Iterable[Site]) -> list[Location]:
    return [site.location for group in groups for site in group]
