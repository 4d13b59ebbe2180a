"""What the probe finds."""

from __future__ import annotations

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


def size(amount: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if amount < 1024:
            return f"{amount:.3g} {unit}" if amount < 999.5 else f"{amount:.0f} {unit}"
        amount /= 1024
    return f"{amount:.3g} TiB"


@dataclass
class Span:
    """The stretch of time between the first census and the latest."""

    seconds: float
    steps: int

    def pace(self, count: float, what: str) -> str:
        per_step = count / self.steps if self.steps >= 2 else 0
        if per_step >= 0.1:
            return f"{per_step:.2g} {what} per step" if per_step < 10 else f"{per_step:.0f} {what} per step"
        return f"{count:.0f} {what} in {self.seconds:.0f} s"
