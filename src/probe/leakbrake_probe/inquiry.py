"""Answers the daemon's question: takes snapshots and samples the stacks until something explains the growth."""

from __future__ import annotations

import contextlib
import json
import linecache
import os
import time
from collections.abc import Iterator
from typing import Any

from . import REPORT_EVERY_S, Link, chains, containers, counters, jax, others, pytorch, steps, tf_data, tf_graphs
from .cause import Cause, Span, size
from .heap import Entry, take_snapshot
from .source import Source
from .stacks import Profile

SNAPSHOT_ROOM = 64 << 20  # a snapshot takes up to 40 MiB
MIN_SNAPSHOT_S = 1.5
FIRST_WAIT_S = 2.0
SAMPLE_EVERY_S = 0.005
MAX_SNAPSHOTS_KEPT = 5
CONVINCING_SHARE = 0.4
# Small objects that stay can pin ten times their size in freed heap, or more.
MIN_SHARE = 0.04


class Inquiry:
    def __init__(self, link: Link, seconds: float, rate: float, leaked: float, on_gpu: bool = False) -> None:
        self.link, self.seconds, self.rate, self.leaked, self.on_gpu = link, seconds, rate, leaked, on_gpu
        self.started, self.first_step = time.monotonic(), steps.count()
        self.reported = self.started
        self.snapshoted = self.span
        self.profile = Profile()
        self.source = Source(self.profile.seen)
        self.snapshots: list[dict[str, Entry]] = []
        self.buffers: list[tf_data.Buffer] = []
        self.failures: dict[str, str] = {}
        self.specialists: list[Any] = [tf_graphs.Graphs(), tf_graphs.Traces(), jax.Jit(), pytorch.Compile()]
        self.specialists += [pytorch.Autograd(), others.Figures(), chains.Chains()]

    @property
    def span(self) -> Span:
        return Span(time.monotonic() - self.started, steps.count() - self.first_step)

    def _counts_on_steps(self) -> bool:
        """Whether no step during the inquiry means that the job is inside one. A short inquiry is about a runaway."""
        return self.first_step > 0 or self.seconds < 3 * FIRST_WAIT_S

    def _sample_until(self, seconds: float) -> None:
        while True:
            self.profile.sample()
            steps.report(self.link)
            if time.monotonic() - self.reported >= REPORT_EVERY_S:
                self.reported = time.monotonic()
                counters.report(self.link)
            if time.monotonic() - self.started >= seconds:
                return
            time.sleep(SAMPLE_EVERY_S)

    def _take_snapshot(self) -> None:
        self.profile.sample()
        with counters.in_framework:
            self._observe()
        self.profile.skip()

    @contextlib.contextmanager
    def _trying(self, rule: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.setdefault(rule, f"{error!r:.200}")

    def notes(self) -> list[str]:
        notes = [f"tf.data's {buffer}" for buffer in self.buffers]
        if os.environ.get("LEAKBRAKE_LOG", "").lower() == "debug":
            notes = [f"debug: the rule {rule} failed: {error}" for rule, error in self.failures.items()] + notes
        return notes[:8]

    def _observe(self) -> None:
        self.snapshoted = self.span  # the job's own variables are read first, and the libraries take a while
        snapshot = take_snapshot(with_libraries=self.seconds >= 3 * FIRST_WAIT_S)
        self.snapshots = [*self.snapshots[:1], *self.snapshots[1:][2 - MAX_SNAPSHOTS_KEPT :], snapshot.entries]
        # Each of these reads a framework's private parts, and any release may move them.
        for specialist in self.specialists:
            with self._trying(type(specialist).__name__):
                specialist.observe(snapshot)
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
        causes += containers.find(self.snapshots, span, self.source)
        # With no growth seen from outside, a list of losses is not worth a mention.
        expected = self.rate * span.seconds if self.rate else max(self.profile.growth, 4 << 20)
        measured = max((cause for cause in causes if cause.grown), key=lambda cause: cause.grown or 0, default=None)
        share = (measured.grown or 0) / expected if measured else 0
        unmeasured = next((cause for cause in causes if cause.grown is None), None)
        if (
            unmeasured
            and share < 0.75
            and (final or unmeasured.kind != "open_figures" or span.seconds > 3 * FIRST_WAIT_S)
        ):
            return unmeasured
        if share >= CONVINCING_SHARE:
            return measured
        if not final:
            return None
        of_pipeline = next(tf_data.find(self.buffers, self.leaked, self.source), None) if self.rate else None
        if of_pipeline or not measured or share < MIN_SHARE:
            return of_pipeline
        measured.summary += f" That is {share:.0%} of the growth; the rest may be freed heap that these pin."
        measured.remaining = None
        return measured

    def _from_stacks(self) -> Cause | None:
        span = self.span
        if self.profile.growth < 1 << 20 or self.on_gpu:  # the stacks are weighed by host memory
            return None
        taken = max(self.profile.growth, self.leaked)
        with self._trying("running graph"):
            if span.steps < 2 and (cause := tf_graphs.inside_running_graph(taken)):
                return cause
        inside_step = self._counts_on_steps() or self.profile.while_tracing
        return others.blow_up(self.profile, self.source, taken, span.steps) if inside_step else None

    def _unexplained(self) -> Cause | None:
        if not self.rate or len(self.snapshots) < 2:
            return None
        span = self.span
        grown = size(self.rate * span.seconds)
        summary = f"No Python object within the probe's reach explains the {grown} of the last {span.seconds:.0f} s"
        lines = [] if self.on_gpu else others.allocating_lines(self.profile, self.source)
        if self.on_gpu:
            likely = "held by a library's own code on the GPU"
            tools = "torch.cuda.memory._record_memory_history(), compute-sanitizer --leak-check full"
        else:
            likely = "native memory or fragmentation"
            tools = "MALLOC_ARENA_MAX=2 or jemalloc, a native profiler such as heaptrack"
        summary += f"; it is probably {likely}" + (", and rose while these lines ran." if lines else ".")
        advice = f"Try {tools}, or `leakbrake run --restart`."
        return others.uncollected(self.source) or Cause("native", summary, advice, lines)

    def run(self, with_snapshot: bool) -> Cause | None:
        if not with_snapshot:
            self._sample_until(self.seconds)
            return self._from_stacks()
        self._take_snapshot()
        wait_s = min(FIRST_WAIT_S, self.seconds / 3)
        while True:
            self._sample_until(min(self.span.seconds + wait_s, 0.85 * self.seconds))
            self._take_snapshot()
            wait_s *= 1.3
            final = self.span.seconds >= 0.85 * self.seconds
            cause = self._from_snapshots(final) if final or len(self.snapshots) >= 3 else None
            if cause or final:
                return cause or self._from_stacks() or self._unexplained()


def _describe_location(path: str, line: int) -> dict[str, object]:
    """With the lines around it, since the daemon opens no file of a user's."""
    first, lines = max(line - 3, 1), []
    with contextlib.suppress(Exception):
        lines = [text.rstrip()[:160] for text in linecache.getlines(path)[first - 1 : line + 2]]
    return {
        "file": path if path.startswith("<") else os.path.abspath(path),
        "line": line,
        "first_line": first,
        "lines": lines,
    }


def message(cause: Cause | None, **more: object) -> str:
    described = cause and {
        "kind": cause.kind,
        "summary": cause.summary[:600],
        "advice": cause.advice,
        "locations": [_describe_location(*location) for location in list(dict.fromkeys(cause.locations))[:3]],
        "remaining_bytes": cause.remaining,
    }
    return json.dumps({"version": 1, "cause": described, **more})


def answer(question: str, link: Link) -> str:
    """The question is "1 why SECONDS BYTES_PER_S LEAKED_BYTES ROOM_BYTES PLACE"."""
    try:
        seconds, rate, leaked, room = map(float, question.split()[2:6])
        inquiry = Inquiry(link, seconds, rate, leaked, question.split()[6:7] == ["gpu"])
        cause = inquiry.run(with_snapshot=room >= SNAPSHOT_ROOM and seconds >= MIN_SNAPSHOT_S)
        return message(cause, notes=inquiry.notes(), counters=counters.read())
    except Exception as error:
        return message(None, notes=[f"the probe failed: {error!r:.200}"])
