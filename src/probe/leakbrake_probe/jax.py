"""JAX: jitted functions that are compiled again and again."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .cause import Cause, Span
from .containers import path_names, spoken
from .heap import Snapshot
from .source import Site, Source, locations


def _static_arguments(site: Site) -> tuple[int, str] | None:
    """The line and the text of static_argnames or static_argnums, in an assignment or a decorator."""
    for part in getattr(site.node, "decorator_list", [site.node]):
        for node in ast.walk(part):
            if isinstance(node, ast.keyword) and (node.arg or "").startswith("static_arg"):
                return node.value.lineno, ast.unparse(node)
    return None


class Jit:
    def __init__(self) -> None:
        self.sizes: dict[str, list[int]] = {}

    def observe(self, snapshot: Snapshot) -> None:
        for path, function in snapshot.notable.get("jax_function", {}).items():
            self.sizes.setdefault(path, []).append(function._cache_size())

    def find(self, span: Span, source: Source) -> Iterator[Cause]:
        for path, sizes in self.sizes.items():
            if sizes[-1] - sizes[0] < 2:
                continue
            name = path_names(path)[0]
            made, calls = source.assignments(name) + source.definitions(name), locations(source.calls(name.__eq__))
            static = [(site.path, *found) for site in made if (found := _static_arguments(site))]
            summary = f"{spoken(path)} gains {span.pace(sizes[-1] - sizes[0], 'compilations')} and keeps {sizes[-1]}; "
            if static:
                summary += f"each new value of a static argument ({static[0][2]}) or new shape compiles it again."
                advice = "Do not mark an argument that changes as static, so that it is traced."
                yield Cause("recompile", summary, advice, [static[0][:2], *calls])
            else:
                summary += "it has no static argument, so the shapes or types of its inputs change."
                yield Cause("recompile", summary, "Pad the inputs to a few fixed shapes.", calls + locations(made))
