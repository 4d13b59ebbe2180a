"""Describes an exception that nothing caught, and if it is a lack of memory, what was asked for."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from types import FrameType

from .cause import Location
from .hints import Any
from .stacks import is_users, variables
from .tensors import lineage

MAX_CHAIN = 8
MAX_TEXT = 20_000
_SIZE = r"(\d+(?:\.\d+)?) ?(bytes|B|[KMGTPE]i?B)"
_REQUEST = rf"(?:[Tt]ried|[Tt]rying|[Uu]nable|[Ff]ailed) to allocate (?:request for )?{_SIZE}|allocating {_SIZE}"
# What an error says when each runs out. An error of a worker reaches its parent as such a text too.
_LACKS = {
    "shared": r"(?:</torch_|shared memory|/dev/shm).*No space left|No space left.*(?:/dev/shm|/psm_|/torch_)",
    "gpu": r"(?:CUDA|HIP|XPU)(?: error:)? out of memory|OOM when allocating .*GPU",
    "host": r"MemoryError|(?:[Cc]an't|[Cc]annot) allocate memory|not enough memory|bad_alloc|OOM when allocating",
    "xla": r"RESOURCE_EXHAUSTED.*(?:[Oo]ut of memory|[Ff]ailed to allocate)",
}
# In PyTorch's message, from version 1 on.
_GPU_FIGURES = {
    "capacity_bytes": rf"total capaci?ty of {_SIZE}|{_SIZE} total capacity",
    "free_bytes": rf"{_SIZE} (?:is )?free",
    "process_bytes": rf"this process has {_SIZE}",
    "allocated_bytes": rf"{_SIZE} (?:is allocated by PyTorch|already allocated)",
    "cached_bytes": rf"{_SIZE} is reserved by PyTorch but unallocated",
    "reserved_bytes": rf"{_SIZE} reserved in total",
}


def _size(pattern: str, text: str) -> float | None:
    match = re.search(pattern, text)
    if not match:
        return None
    number, unit = filter(None, match.groups())
    return float(number) * float(1024 ** ("KMGTPE".find(unit[0]) + 1))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(MAX_CHAIN):
        if error is not None:
            yield error
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _text(error: BaseException) -> str:
    """The job's own __str__ is not run again."""
    is_libraries = not is_users(getattr(getattr(type(error).__str__, "__code__", None), "co_filename", "<built-in>"))
    words = str(error) if is_libraries else " ".join(part for part in error.args if type(part) is str)
    return f"{'MemoryError' if isinstance(error, MemoryError) else ''} {words}"[-MAX_TEXT:]


def _frames(error: BaseException) -> list[tuple[FrameType, int]]:
    frames, entry = [], error.__traceback__
    while entry:
        frames.append((entry.tb_frame, entry.tb_lineno or 0))
        entry = entry.tb_next
    return frames[::-1]


def _lines(error: BaseException) -> list[Location]:
    """Innermost first, and those of a worker before its parent's."""
    texts = "".join(map(_text, _chain(error)))
    remote = [(path, int(line)) for path, line in re.findall(r'File "([^"\n]+)", line (\d+)', texts)][::-1]
    own = [(frame.f_code.co_filename, line) for frame, line in _frames(error)]
    return list(dict.fromkeys(place for place in remote + own if is_users(place[0])))[:3]


def _request(error: BaseException, text: str) -> dict[str, Any]:
    found: dict[str, Any] = {"requested_bytes": getattr(error, "_total_size", None) or _size(_REQUEST, text)}
    if match := re.search(r"for (an array with shape \([\d, ]*\) and data type \w+)", text):
        found["shape"] = match[1]
    elif match := re.search(r"tensor with shape ?\[([\d,]*)\] and type (\w+)", text):
        found["shape"] = f"a tensor with shape ({match[1].replace(',', ', ')}) and type {match[2]}"
        bits = {"float": 32, "double": 64, "half": 16, "bool": 8}.get(match[2]) or int(re.sub(r"\D", "", match[2]) or 0)
        found["requested_bytes"] = math.prod(map(int, re.findall(r"\d+", match[1]))) * bits // 8 or None
    return found


def _model_bytes(error: BaseException) -> dict[str, int]:
    """Of the models and optimizers that the failing calls had at hand."""
    values = [value for frame, _ in _frames(error) for value in variables(frame).values()]
    values += [item for value in values for item in list(_own_attributes(value).values())]
    models = [value for value in values if "torch.Module" in lineage(type(value))]
    optimizers = [value for value in values if "torch.Optimizer" in lineage(type(value))]
    parameters = [parameter for model in models for parameter in model.parameters()]
    states = [item for optimizer in optimizers for state in optimizer.state.values() for item in state.values()]

    def total(candidates: list[Any]) -> int:
        tensors = {id(item): item for item in candidates if "torch.Tensor" in lineage(type(item))}.values()
        return sum(tensor.numel() * tensor.element_size() for tensor in tensors if tensor.device.type != "cpu")

    gradients = [parameter.grad for parameter in parameters]
    return {"parameter_bytes": total(parameters), "gradient_bytes": total(gradients), "optimizer_bytes": total(states)}


def _own_attributes(value: object) -> dict[str, Any]:
    """A trainer has its model and its optimizer there."""
    try:
        return {} if isinstance(value, type(sys)) else dict(object.__getattribute__(value, "__dict__"))
    except Exception:
        return {}


def _gpu(error: BaseException, text: str) -> dict[str, Any]:
    figures: dict[str, Any] = {key: _size(pattern, text) for key, pattern in _GPU_FIGURES.items()}
    if reserved := figures.pop("reserved_bytes"):
        figures["cached_bytes"] = reserved - (figures["allocated_bytes"] or 0)
    with contextlib.suppress(Exception):
        figures.update(_model_bytes(error))
    return figures


def _lack(error: BaseException) -> dict[str, Any] | None:
    text = _text(error)
    lacks = next((name for name, pattern in _LACKS.items() if re.search(pattern, text)), None)
    if lacks == "xla":
        lacks = "gpu" if any(name.startswith(("jax_cuda", "jax_rocm")) for name in list(sys.modules)) else "host"
    if not lacks:
        return None
    found = {"lacks": lacks, **_request(error, text), **(_gpu(error, text) if lacks == "gpu" else {})}
    if lacks == "shared":
        with contextlib.suppress(OSError):
            space = os.statvfs("/dev/shm")
            found["capacity_bytes"] = space.f_blocks * space.f_frsize
    return found


def describe(last: BaseException) -> str:
    """It leaves out the exception's message, which may have the job's data in it."""
    error, lack = next(((error, lack) for error in _chain(last) if (lack := _lack(error))), (last, {}))
    places = [
        {"file": path if path.startswith("<") else os.path.abspath(path), "line": line} for path, line in _lines(error)
    ]
    name = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
    return json.dumps({"version": 1, "error": {"type": name, "locations": places, **lack}}, ensure_ascii=False)
