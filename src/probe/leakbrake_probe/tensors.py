"""Recognises the frameworks' objects by the names of their classes, so that no framework need be imported."""

from __future__ import annotations

import math
import sys
import types

from . import native
from .hints import Any, NamedTuple

_TRAITS = {
    "tensorflow.Graph": "tf_graph",
    "tensorflow.Function": "tf_function",
    "tensorflow.DatasetV2": "tf_dataset",
    "tensorflow.OwnedIterator": "tf_iterator",
    "keras.Model": "keras_model",
    "tf_keras.Model": "keras_model",
    "jaxlib.PjitFunction": "jax_function",
    "a data set": "dataset",
}
# Their insides are large, are looked into by other means, and would use up the snapshot.
_OPAQUE = {
    "tensorflow.Graph",
    "tensorflow.Function",
    "tensorflow.Operation",
    "tensorflow.DatasetV2",
    "jaxlib.PjitFunction",
}
_ARRAY = frozenset(["array"])
_VIEW = frozenset(["array", "view"])  # of a small part of its buffer
_lineages: dict[int, tuple[str, frozenset[str]]] = {}


def lineage(cls: type) -> frozenset[str]:
    """By id, so that no class is kept alive. The name guards against a reused one."""
    known = _lineages.get(id(cls))
    if not known or known[0] != cls.__name__:
        if len(_lineages) > 20_000:
            _lineages.clear()
        names = frozenset(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__)
        methods = [vars(base).get(name) for base in cls.__mro__ for name in ("__len__", "__getitem__")]
        if types.FunctionType in map(type, methods[::2]) and any(found is not None for found in methods[1::2]):
            names |= {"a data set"}
        known = _lineages[id(cls)] = cls.__name__, names
    return known[1]


def is_opaque(cls: type) -> bool:
    return not _OPAQUE.isdisjoint(lineage(cls))


def traits(value: Any) -> frozenset[str]:
    names = lineage(type(value))
    if "torch.Tensor" in names:
        return frozenset(["autograd"] if value.grad_fn is not None else [])
    return frozenset(_TRAITS[name] for name in names if name in _TRAITS)


def _buffer(value: Any) -> tuple[int, int, int] | None:
    """Of an array or tensor: its own bytes, and the identity and the bytes of the buffer that it keeps alive."""
    names = lineage(type(value))
    if "torch.Tensor" in names:
        storage = value.untyped_storage() if hasattr(value, "untyped_storage") else value.storage()
        return value.numel() * value.element_size(), storage._cdata, storage.size() * storage.element_size()
    if "numpy.memmap" in names:
        return 0, id(value), 0
    if "numpy.ndarray" in names or "cupy.ndarray" in names:
        base = value.base
        below = (0, id(base), len(base)) if type(base) in (bytes, bytearray) else _buffer(base)
        return (value.nbytes, *below[1:]) if below else (value.nbytes, id(value), value.nbytes)
    if "jaxlib.ArrayImpl" in names:
        return value.nbytes, id(value), value.nbytes
    if "tensorflow.EagerTensor" in names or "tensorflow.BaseResourceVariable" in names:
        amount = math.prod(value.shape) * value.dtype.size
        return amount, id(value), amount
    return None


def host_address(value: Any) -> int | None:
    """Of the bytes of what payload() takes. 0 if that is not known, and None if they are on a device."""
    names = lineage(type(value))
    if "torch.Tensor" in names:
        return value.data_ptr() if value.device.type == "cpu" else None
    if "numpy.ndarray" in names:
        return int(sys.modules["numpy"].ndarray.__array_interface__.__get__(value)["data"][0])
    if type(value) is bytearray:
        return int(native["address_of"](value))
    if type(value) in (str, bytes):
        return id(value)
    device = str(value.devices() if "jaxlib.ArrayImpl" in names else getattr(value, "device", ""))
    return 0 if "cpu" in device.lower() else None


class Payload(NamedTuple):
    """An array, tensor or string, once it has been measured and let go."""

    identity: int
    kind: str
    length: int
    buffer: int  # views of one buffer have the same
    buffer_bytes: int
    header_bytes: int
    traits: frozenset[str] = frozenset()
    address: int = 0


def payload(value: Any) -> Payload | None:
    cls = type(value)
    if cls in (str, bytes, bytearray):
        return Payload(id(value), cls.__name__, len(value), id(value), sys.getsizeof(value), 0)
    found = _buffer(value)
    if not found:
        return None
    own_bytes, buffer, buffer_bytes = found
    header_bytes = 112 if "numpy.ndarray" in lineage(cls) else 400
    kinds = _VIEW if buffer_bytes > 4 * own_bytes else _ARRAY
    return Payload(id(value), cls.__name__, math.prod(value.shape), buffer, buffer_bytes, header_bytes, kinds)
