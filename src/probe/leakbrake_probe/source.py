"""Finds lines in the user's source: those that add to a name, call something, or enclose a line in a loop."""

from __future__ import annotations

import ast
import io
import linecache
import re
import sys
import tokenize
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from . import files, silence
from .cause import Location
from .effort import pause
from .modules import users_modules
from .stacks import is_users

_MAX_FILES = 300
_MAX_FOUND = 50
_LARGEST_FILE = 1_000_000
# The parser holds the interpreter for about 0.3 s a megabyte, and takes a hundred times the text's size. So a long file
# is parsed one definition at a time, and only so much is kept.
_LONG_FILE = 20_000
_LARGEST_PIECE = 50_000
_DEFINITION = re.compile(r"(?<=\n\n)(?=@|def |class |async def )")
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


def read_text(path: str) -> str:
    try:
        if path == "<string>":
            arguments: list[str] = getattr(sys, "orig_argv", [])
            return arguments[arguments.index("-c") + 1]
        if path in _cells():
            return "".join(linecache.getlines(path))
        data = files.read(path, _LARGEST_FILE)
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        return io.TextIOWrapper(io.BytesIO(data), encoding, "replace").read()
    except (OSError, ValueError, SyntaxError):
        return ""


def _pieces(path: str) -> Iterator[tuple[range, str]]:
    """The lines and the text of each."""
    text, first = read_text(path), 1
    for piece in _DEFINITION.split(text) if len(text) > _LONG_FILE else [text]:
        yield range(first, first + piece.count("\n") + (not piece.endswith("\n"))), piece
        first += piece.count("\n")


def _parse(path: str, first_line: int, text: str) -> list[Site]:
    # Parsing warns of bad escapes again. Warnings about this made-up file can only be ours.
    silence(module="<leakbrake>")
    try:
        tree = ast.parse("\n" * (first_line - 1) + text, "<leakbrake>")
        return list(_sites(path, tree, ()))
    except (ValueError, SyntaxError, RecursionError):
        return []


class Source:
    """The user's files, parsed when first needed. `seen` are lines that were seen running, which rank first."""

    def __init__(self, seen: set[Location]) -> None:
        self.seen = seen
        self._parsed: dict[Location, list[Site]] = {}
        self._parsed_size = 0

    def _sites_in(self, path: str, word: str = "", line: int = 0) -> Iterator[Site]:
        """Those of the pieces that have this word and this line."""
        for lines, text in _pieces(path):
            if word not in text or (line and line not in lines) or len(text) > _LARGEST_PIECE:
                continue
            if (path, lines.start) not in self._parsed:
                self._parsed_size += len(text)
                if self._parsed_size > _LARGEST_PIECE:
                    self._parsed, self._parsed_size = {}, len(text)
                self._parsed[path, lines.start] = _parse(path, lines.start, text)
                pause()
            yield from self._parsed[path, lines.start]

    def paths(self) -> list[str]:
        modules = (names.get("__file__") for names in users_modules())
        paths = [path for path, _ in self.seen] + _cells()
        paths += [path for path in modules if type(path) is str and path.endswith(".py")]
        return list(dict.fromkeys(filter(is_users, paths)))[:_MAX_FILES]

    def _was_near(self, site: Site) -> bool:
        block = (site.inside(_LOOPS + _FUNCTIONS) or [site.node])[-1]
        first, last = getattr(block, "lineno", 0), getattr(block, "end_lineno", 0)
        return any(path == site.path and first <= line <= last for path, line in self.seen)

    def find(self, wanted: Callable[[Site], bool], word: str, owner: str = "", key: str | None = None) -> list[Site]:
        """`word` is in each that is wanted. Methods of the class `owner` rank first, and the subscript `key`."""

        def rank(site: Site) -> tuple[bool, ...]:
            in_owner = any(getattr(node, "name", "") == owner for node in site.inside(ast.ClassDef))
            parts = [site.node.func] if isinstance(site.node, ast.Call) else site.assigned()
            has_key = any(
                isinstance(node, ast.Constant) and node.value == key for part in parts for node in ast.walk(part)
            )
            return site.repeats, key is not None and has_key, in_owner, self._was_near(site), site.in_loop

        sites = (site for path in self.paths() for site in self._sites_in(path, word))
        return sorted(islice(filter(wanted, sites), _MAX_FOUND), key=rank, reverse=True)

    def calls(self, wanted: Callable[[str], bool]) -> list[Site]:
        return self.find(lambda site: isinstance(site.node, ast.Call) and wanted(last_name(site.node.func)), "")

    def assignments(self, name: str, owner: str = "", key: str | None = None) -> list[Site]:
        return self.find(lambda site: any(last_name(target) == name for target in site.assigned()), name, owner, key)

    def definitions(self, name: str) -> list[Site]:
        return self.find(lambda site: isinstance(site.node, ast.FunctionDef) and site.node.name == name, name)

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

        return self.find(adds, name, owner, key)

    def uses(self, name: str) -> list[Site]:
        """Calls of it or of its methods, and calls that it is passed to: all of which may add to it."""

        def uses(site: Site) -> bool:
            node = site.node
            if not isinstance(node, ast.Call) or not site.repeats or last_name(node.func) in ("len", "print", "sum"):
                return False
            receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return name in map(last_name, [node.func, *receiver, *node.args, *(word.value for word in node.keywords)])

        return self.find(uses, name)

    def method_calls(self, name: str) -> list[Site]:
        """Calls of it or of its methods that repeat or were seen running, the latter first."""

        def is_call(site: Site) -> bool:
            if not isinstance(site.node, ast.Call):
                return False
            called = site.node.func
            return name == last_name(called.value if isinstance(called, ast.Attribute) else called)

        sites = [site for site in self.find(is_call, name) if site.repeats or site.location in self.seen]
        return sorted(sites, key=lambda site: site.location not in self.seen)

    def receiver_at(self, location: Location) -> str:
        """`trainer` for a line that calls trainer.fit()."""
        sites = (site for site in self._sites_in(location[0], line=location[1]) if site.location == location)
        called = (site.node.func for site in sites if isinstance(site.node, ast.Call))
        return next((last_name(part.value) for part in called if isinstance(part, ast.Attribute)), "")

    def statement_at(self, location: Location) -> Site | None:
        path, line = location
        sites = self._sites_in(path, line=line)
        covering = (site for site in sites if site.node.lineno <= line <= (site.node.end_lineno or 0))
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
