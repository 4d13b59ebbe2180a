"""The search for what holds the memory: snapshots and samples of the stacks, until something explains the growth."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator

from . import (
    REPORT_EVERY_S,
    Link,
    bounds,
    chains,
    containers,
    counters,
    jax,
    libraries,
    monotonic,
    others,
    pytorch,
    steps,
    tf_data,
    tf_graphs,
)
from .cause import Cause, Location, Span, size
from .effort import Interrupted, pause
from .gpu_history import GpuHistory
from .heap import Entry, take_snapshot
from .hints import Any
from .measured import MAIN_SHARE, PILES, Measured
from .preallocated import Preallocated
from .source import Source
from .stacks import Profile, resident_bytes

SNAPSHOT_ROOM = 24 << 20
MIN_SNAPSHOT_S = 1.5
FIRST_WAIT_S = 2.0
SAMPLE_EVERY_S = 0.005
MIN_SNAPSHOTS = 3  # to tell growth from chance
MAX_SNAPSHOTS_KEPT = 4
CONVINCING_SHARE = 0.4
MIN_SHARE = 0.04


class Inquiry:
    def __init__(
        self, link: Link, seconds: float, rate: float, leaked: float, room: float, on_gpu: bool, given: dict[str, Any]
    ) -> None:
        self.link, self.seconds, self.rate, self.leaked, self.on_gpu = link, seconds, rate, leaked, on_gpu
        self.may_walk = room >= SNAPSHOT_ROOM and seconds >= MIN_SNAPSHOT_S
        self.may_walk_libraries = seconds >= 3 * FIRST_WAIT_S
        self.started, self.first_step = monotonic(), steps.count()
        self.reported = self.started
        self.snapshoted = self.span
        self.wait_s = min(FIRST_WAIT_S, seconds / 3)
        self.profile = Profile()
        self.source = Source(self.profile.seen)
        self.measured = Measured(given, self.source)
        self.gpu_history = GpuHistory()
        self.snapshots: list[dict[str, Entry]] = []
        self.reach: list[int] = []
        self.callers: dict[str, Location] = {}
        self.buffers: list[tf_data.Buffer] = []
        self.failures: dict[str, str] = {}
        self.specialists: list[Any] = [tf_graphs.Graphs(), tf_graphs.Traces(), jax.Jit(), pytorch.Compile()]
        self.specialists += [pytorch.Autograd(), others.Figures(), others.Tasks(), chains.Chains(), Preallocated(rate)]

    @property
    def span(self) -> Span:
        return Span(monotonic() - self.started, steps.count() - self.first_step)

    def _counts_on_steps(self) -> bool:
        """Whether no step during the inquiry means that the job is inside one. A short inquiry is about a runaway."""
        return self.first_step > 0 or self.seconds < 3 * FIRST_WAIT_S

    def _sample_until(self, seconds: float) -> None:
        while True:
            self.profile.sample()
            steps.report(self.link)
            if monotonic() - self.reported >= REPORT_EVERY_S:
                self.reported = monotonic()
                counters.report(self.link)
            if monotonic() - self.started >= seconds:
                return
            pause(SAMPLE_EVERY_S)

    def _take_snapshot(self) -> None:
        self.profile.sample()
        with counters.in_framework:
            self._observe()
            if self.on_gpu:
                with self._trying("PyTorch's history"):
                    self.gpu_history.observe(self.span)
                    self.measured.take(self.gpu_history.cause(self.rate))
        self.profile.skip()

    @contextlib.contextmanager
    def _trying(self, rule: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.setdefault(rule, f"{error!r:.200}")

    def close(self) -> None:
        with self._trying("PyTorch's history"), counters.in_framework:
            self.gpu_history.close()

    def notes(self) -> list[str]:
        notes = [f"tf.data's {buffer}" for buffer in self.buffers]
        if os.environ.get("LEAKBRAKE_LOG", "").lower() == "debug":
            notes = [f"debug: the rule {rule} failed: {error}" for rule, error in self.failures.items()] + notes
        return notes[:8]

    def _observe(self) -> None:
        span = self.span  # the job's own variables are read first, and the libraries take a while
        span.most_bytes = math.inf if self.on_gpu else resident_bytes(with_shared=True)
        grows = self.rate > 0 or self.profile.growth > 1 << 20
        try:
            snapshot = take_snapshot(grows and self.may_walk_libraries, self.measured.package, self.reach)
        except Interrupted:
            self.may_walk_libraries = False  # a job that forks often leaves time only for a short walk
            raise
        self.snapshoted = span
        self.reach, self.callers = snapshot.reach, {**self.callers, **snapshot.callers}
        self.snapshots = [*self.snapshots[:1], *self.snapshots[1:][2 - MAX_SNAPSHOTS_KEPT :], snapshot.entries]
        # Each of these reads a framework's private parts, and any release may move them.
        for specialist in self.specialists:
            with self._trying(type(specialist).__name__):
                specialist.observe(snapshot)
        with self._trying("bounds"):
            bounds.fill_in(snapshot, self.snapshots[0], self.source)
        with self._trying("tf.data"):
            self.buffers = self.buffers or tf_data.buffers(snapshot, self.source)

    def _from_snapshots(self, final: bool) -> Cause | None:
        span = self.snapshoted
        causes: list[Cause] = []
        for specialist in self.specialists:
            if isinstance(specialist, pytorch.Autograd) and span.steps == 0 and self._counts_on_steps():
                continue  # within one step, a graph is meant to be carried along
            with self._trying(type(specialist).__name__):
                causes += specialist.find(span, self.source)
        causes += containers.find(self.snapshots, span, self.source, self.callers, self.measured.clues)
        # With no growth seen from outside, a list of losses is not worth a mention.
        expected: float = max(self.profile.growth, 4 << 20)
        if self.rate:  # it may still be that of the job's start-up
            expected = min(self.rate * span.seconds, math.inf if self.on_gpu else expected)
        largest = max((cause for cause in causes if cause.grown), key=lambda cause: cause.grown or 0, default=None)
        share = (largest.grown or 0) / expected if largest else 0
        if largest:
            largest.share = min(share, 1)
        by_rule = next((cause for cause in causes if cause.grown is None), None)
        if by_rule and share < 0.75 and (final or by_rule.kind != "open_figures" or span.seconds > 3 * FIRST_WAIT_S):
            return by_rule
        if share >= CONVINCING_SHARE:
            return largest
        if not final:
            return None
        measured_share = (self.measured.kind == "allocation" and self.measured.cause and self.measured.cause.share) or 0
        live_share = measured_share if measured_share >= MAIN_SHARE else 1
        of_pipeline = (
            next(tf_data.find(self.buffers, self.leaked, live_share, self.source), None) if self.rate else None
        )
        suspect = next((cause for cause in causes if cause.traits & self.measured.clues), None)
        if of_pipeline or (suspect and self.measured.cause):
            return of_pipeline or (self.measured.kept_by(suspect) if suspect else None)
        if not largest or share < MIN_SHARE or self._contradicts(largest):
            return None
        largest.summary += f" That is {share:.0%} of the growth."
        largest.remaining = None
        return largest

    def _contradicts(self, small: Cause) -> bool:
        """Whether the recorder has measured more than this explains, and on other lines."""
        cause = self.measured.cause
        if not cause or (cause.share or 0) <= (small.share or 0):
            return False
        return cause.kind == "fragmentation" or set(small.locations).isdisjoint(cause.locations)

    def _from_stacks(self) -> Cause | None:
        span = self.span
        if self.profile.growth < 1 << 20 or self.on_gpu:  # the stacks are weighed by host memory
            return None
        taken = min(max(self.profile.growth, self.leaked), resident_bytes(with_shared=True))
        with self._trying("running graph"):
            if span.steps < 2 and (cause := tf_graphs.inside_running_graph(taken)):
                return cause
        inside_step = self._counts_on_steps() or self.profile.while_tracing
        if not inside_step or self.measured.kind == "fragmentation":
            return None
        return others.blow_up(self.profile, self.source, taken, span.steps, self.measured.lines)

    def _without_holder(self) -> Cause | None:
        measured = self.measured
        if not self.rate or len(self.snapshots) < 2 or measured.kind == "fragmentation":
            return measured.cause
        if measured.cause and measured.cause.library and measured.lines:
            made = libraries.lines_behind_call(measured.lines[0], self.source)[1:]
            measured.cause.locations = [*measured.lines[:2], *made, *measured.lines[2:]]
        if measured.is_native:
            return measured.as_native()
        if measured.has_tables or measured.cause:
            return measured.cause and (others.uncollected(self.source) or measured.cause)
        span = self.span
        grown = size(self.rate * span.seconds)
        summary = f"No Python object within the probe's reach explains the {grown} of the last {span.seconds:.0f} s"
        if self.on_gpu:
            advice = "Look for a library that allocates by itself, with compute-sanitizer --leak-check full."
            return Cause("unknown", summary + " on the GPU.", advice)
        lines = others.allocating_lines(self.profile, self.source)
        summary += "; the size rose while these lines ran." if lines else "."
        return Cause("unknown", summary, "Run it with the recorder, which measures where memory is allocated.", lines)

    def _copied(self) -> Cause | None:
        cause = self.measured.cause
        found = containers.most_objects(take_snapshot(True).entries, self.source) if self.may_walk else None
        if cause and found:
            cause.holder, cause.locations = found
            cause.summary += f" The largest container of Python objects is {cause.holder}."
        return cause

    def _search(self) -> Cause | None:
        """It may be interrupted at any pause, and then goes on from its last snapshot."""
        if not self.may_walk:
            self._sample_until(self.seconds)
            return self._from_stacks() or self.measured.cause
        if not self.snapshots:
            self._take_snapshot()
        while True:
            self._sample_until(min(self.snapshoted.seconds + self.wait_s, 0.85 * self.seconds))
            self._take_snapshot()
            self.wait_s *= 1.3
            has_enough = len(self.snapshots) >= MIN_SNAPSHOTS
            # On a busy machine a snapshot takes seconds. Only a job that is running short cannot wait for them.
            final = self.span.seconds >= 0.85 * self.seconds and (has_enough or self.seconds < 3 * FIRST_WAIT_S)
            cause = self._from_snapshots(final) if final or has_enough else None
            if cause or final:
                return cause or self._from_stacks() or self._without_holder()

    def run(self) -> Cause | None:
        if self.measured.kind in PILES:
            return self.measured.pile(self.source)
        if self.measured.kind == "copy_on_write":
            return self._copied()
        cause = self._search()
        return cause and self.measured.join(cause)
