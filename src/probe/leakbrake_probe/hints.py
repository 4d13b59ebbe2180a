"""Stands in for `typing` at run time. `dataclasses` uses that module straight from sys.modules, so a job that made a
dataclass while our thread was importing it would fail."""

from __future__ import annotations

from collections import namedtuple

__all__ = ["Any", "NamedTuple"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NamedTuple
else:
    Any = object

    class _Fields(type):
        def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, object]) -> type:
            if not bases:
                return super().__new__(cls, name, bases, body)
            fields = body["__annotations__"]
            return namedtuple(name, fields, defaults=[body[field] for field in fields if field in body])

    class NamedTuple(metaclass=_Fields):
        """For fields alone, with no methods."""
