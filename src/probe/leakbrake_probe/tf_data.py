"""tf.data: what the buffers of the pipelines that are being consumed will hold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from .cause import Cause, size
from .containers import path_names
from .heap import Snapshot
from .hints import Any
from .source import Source, locations
from .steps import loaded

_STAGES = {"CacheDataset": "cache", "ShuffleDataset": "shuffle", "PrefetchDataset": "prefetch"}
_INFINITE = -1


@dataclass
class Buffer:
    method: str
    elements: int | None  # None if nothing bounds it
    element_bytes: int | None
    endless: bool

    @property
    def most_bytes(self) -> int | None:
        return None if self.elements is None or self.element_bytes is None else self.elements * self.element_bytes

    def __str__(self) -> str:
        each = "elements of varying size" if self.element_bytes is None else f"elements of {size(self.element_bytes)}"
        if self.elements is None:
            return f"{self.method}() keeps all {each} of a source " + (
                "that never ends" if self.endless else "of unknown length"
            )
        total = "" if self.most_bytes is None else f", {size(self.most_bytes)} in all"
        return f"{self.method}() holds {self.elements} {each}{total}"


def _element_bytes(dataset: Any) -> int | None:
    """A batch has no fixed length in its spec, so its size comes from the batch size."""
    if type(dataset).__name__.endswith("_BatchDataset"):
        each = _element_bytes(dataset._input_dataset)
        return each and each * int(dataset._batch_size)
    specs = loaded("tensorflow.python.util.nest").flatten(dataset.element_spec)
    if all(spec.shape.is_fully_defined() and spec.dtype.name != "string" for spec in specs):
        return int(sum(math.prod(spec.shape) * spec.dtype.size for spec in specs))
    inputs = dataset._inputs()
    return _element_bytes(inputs[0]) if inputs and inputs[0].element_spec == dataset.element_spec else None


def _buffer(dataset: Any, method: str) -> Buffer | None:
    count = int(dataset._input_dataset.cardinality())
    if method == "cache":
        if dataset._filename.numpy():  # it caches to a file
            return None
        elements = count if count >= 0 else None
    else:
        room = int(dataset._buffer_size)
        if room < 0:  # AUTOTUNE keeps to a budget of its own
            return None
        elements = min(room, count) if count >= 0 else room
    return Buffer(method, elements, _element_bytes(dataset), count == _INFINITE)


def buffers(snapshot: Snapshot, source: Source) -> list[Buffer]:
    datasets = snapshot.notable.get("tf_dataset", {})
    in_use = source.names_in_use() if datasets else set()
    pending = [dataset for path, dataset in datasets.items() if path_names(path)[0] in in_use]
    pending += [iterator._dataset for iterator in snapshot.notable.get("tf_iterator", {}).values()]
    found, seen = [], set()
    while pending:
        dataset = pending.pop()
        if id(dataset) not in seen:
            seen.add(id(dataset))
            pending += dataset._inputs()
            method = _STAGES.get(type(dataset).__name__.lstrip("_"))
            found.append(_buffer(dataset, method) if method else None)
    return [buffer for buffer in found if buffer]


def find(found: list[Buffer], leaked: float, live_share: float, source: Source) -> Iterator[Cause]:
    """For growth that no Python object explains. `leaked` is how much of it there has been, and `live_share` the part
    of that which is not freed heap between the elements."""
    unbounded = [buffer for buffer in found if buffer.most_bytes is None and buffer.method == "cache"]
    total = sum(buffer.most_bytes or 0 for buffer in found) / live_share
    if not unbounded and total < leaked:  # they are full by now, so it is something else
        return
    largest = unbounded[0] if unbounded else max(found, key=lambda buffer: buffer.most_bytes or 0)
    lines = locations(source.calls(largest.method.__eq__))
    if unbounded:
        summary = f"tf.data's {largest}; going by the job's growth, it has cached about {size(leaked)} so far."
        yield Cause("dataset_cache", summary, "Drop cache(), put take(n) before it, or give it a file name.", lines)
    else:
        summary = f"tf.data's {largest}, and is still filling."
        yield Cause("dataset_buffer", summary, "Make it smaller if that is too much.", lines, remaining=total - leaked)
