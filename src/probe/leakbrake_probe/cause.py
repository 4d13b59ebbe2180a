"""What the probe finds."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

Location = tuple[str, int]


@dataclass
class Cause:
    kind: str
    summary: str
    advice: str
    locations: list[Location] = field(default_factory=list)
    # What it explains of the growth, in bytes. None if its size cannot be seen from Python.
    grown: float | None = None
    # What it will still take, if it has a bound.
    remaining: float | None = None
    # What keeps the memory, and the library that allocates it.
    holder: str | None = None
    library: str | None = None
    share: float | None = None
    traits: frozenset[str] = frozenset()  # of what the holder holds


def size(amount: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if amount < 1024:
            return f"{amount:.3g} {unit}" if amount < 999.5 else f"{amount:.0f} {unit}"
        amount /= 1024
    return f"{amount:.3g} TiB"


@dataclass
class Span:
    """The window of time between the first snapshot and the latest."""

    seconds: float
    steps: int
    most_bytes: float = math.inf  # that anything can hold

    def pace(self, count: float, things: str) -> str:
        per_step = count / self.steps if self.steps >= 2 else 0
        amount, when = (per_step, "per step") if per_step >= 0.1 else (count, f"in {self.seconds:.0f} s")
        figure = f"{amount:.0f}" if amount >= 10 or abs(amount - round(amount)) < 0.05 * amount else f"{amount:.2g}"
        return f"{figure} {things.removesuffix('s') if figure == '1' else things} {when}"
