"""What the recorder measured, as the daemon passes it on, and how that is joined with what the probe finds."""

from __future__ import annotations

import os
from dataclasses import replace

from .cause import Cause, Location
from .hints import Any
from .source import Source, locations

MAIN_SHARE = 0.5
PILES = ("descriptors", "processes", "shared_memory", "threads")
# What these allocate nearly always belongs to a Python object, even if the search has not found it.
_ARRAY_MAKERS = ("PIL", "cv2", "jax", "keras", "numpy", "pandas", "polars", "pyarrow", "scipy", "tensorflow", "torch")
_ARRAY_LIBRARIES = ("python", "libpython", "_multiarray", "libc10", "libtorch")


class Measured:
    def __init__(self, given: dict[str, Any], source: Source) -> None:
        # JSON cannot carry a path that is not UTF-8.
        paths = {path.encode(errors="replace").decode(): path for path in source.paths()}

        def lines(places: list[dict[str, Any]]) -> list[Location]:
            return [(paths.get(place["file"], place["file"]), place["line"]) for place in places]

        found = given.get("cause")
        self.has_tables = bool(given)
        self.package: str = given.get("package", "")
        self.native_library: str = given.get("native_library", "")
        self.amount: str = given.get("amount", "")  # "90% of the growth (2 MiB per step)"
        self.source = source
        self.cause: Cause | None = None
        if found:
            self.take(
                Cause(
                    found["kind"],
                    found["summary"],
                    found["advice"],
                    lines(found["locations"]),
                    holder=found["holder"],
                    library=found["library"],
                    share=found["explained_share"],
                )
            )
        source.seen.update(lines(given.get("stack", [])))

    def take(self, cause: Cause | None) -> None:
        self.cause = cause
        self.source.seen.update(self.lines)

    @property
    def kind(self) -> str:
        return self.cause.kind if self.cause else ""

    @property
    def lines(self) -> list[Location]:
        return self.cause.locations if self.cause else []

    @property
    def clues(self) -> set[str]:
        """Traits that would make a small container the reason for much more than its own size."""
        return {"array"} if self.kind == "fragmentation" else {f"from {self.package}"}

    @property
    def is_native(self) -> bool:
        """Whether it may be called so, once no holder has been found."""
        folder, name = os.path.split(self.native_library)
        is_pythons = folder.endswith("/lib-dynload") and not name.startswith("_ctypes")
        is_arrays = self.package in _ARRAY_MAKERS or name.startswith(_ARRAY_LIBRARIES)
        return self.kind == "allocation" and bool(name) and not is_pythons and not is_arrays

    def as_native(self) -> Cause | None:
        if not self.cause:
            return None
        summary = f"{self.cause.summary} No Python object was found that holds it."
        advice = "Free or close what that call returns, or tell the library's makers. `run --restart` gets round it."
        return replace(self.cause, kind="native", summary=summary, advice=advice)

    def kept_by(self, small: Cause) -> Cause | None:
        """For a container that grows with the measured memory, but is small itself."""
        if not self.cause or not self.amount:
            return self.cause
        joined = replace(self.cause, holder=small.holder, locations=[*small.locations[:1], *self.lines])
        if self.kind == "fragmentation":
            joined.summary = f"{self.amount} is freed heap that small blocks pin."
            joined.summary += f" They may be those of {small.holder}, which grows."
            return joined
        joined.kind = small.kind
        joined.summary = f"{small.holder} keeps gaining objects of {self.package}. "
        joined.summary += f"{self.amount} is allocated on the last line, and is still held."
        joined.locations = joined.locations[:2]
        joined.advice = f"Close or drop each once it has been used, or keep only the latest few in {small.holder}."
        return joined

    def join(self, found: Cause) -> Cause:
        """The line to change comes first, and the measured one is always among the three."""
        if self.cause:
            lines = found.locations or self.lines
            found.locations = [*lines[:1], *self.lines[:1], *lines[1:]]
            found.library = self.cause.library
            # What a rule finds may be allocated on many lines, so a small share of the first says nothing about it.
            if found.share is None and (self.cause.share or 0) >= MAIN_SHARE:
                found.share = self.cause.share
        return found

    def pile(self, source: Source) -> Cause | None:
        """A segment is to be unlinked where its last user closes it, which is seldom where it is made."""
        if self.cause and self.kind == "shared_memory" and self.lines:
            opened = source.calls("SharedMemory".__eq__)
            names = {getattr(target, "id", "") for site in opened for target in getattr(site.around[-1], "targets", [])}
            closes = [site for site in source.calls("close".__eq__) if source.receiver_at(site.location) in names]
            made = source.statement_at(self.lines[0])
            closes.sort(key=lambda site: bool(made and site.function == made.function))
            self.cause.locations = [self.lines[0], *locations(closes), *self.lines[1:]]
        return self.cause
