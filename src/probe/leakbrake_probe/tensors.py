"""Recognises the frameworks' objects by the names of their classes, so that no framework need be imported."""

from __future__ import annotations

import math
import sys
from typing import Any

_TRAITS = {
    "tensorflow.Graph": "tf_graph",
    "tensorflow.Function": "tf_function",
    "tensorflow.DatasetV2": "tf_dataset",
    "tensorflow.OwnedIterator": "tf_iterator",
    "keras.Model": "keras_model",
    "tf_keras.Model": "keras_model",
    "jaxlib.PjitFunction": "jax_function",
}
# Their insides are large, are looked into by other means, and would use up the snapshot.
_OPAQUE = {
    "tensorflow.Graph",
    "tensorflow.Function",
    "tensorflow.Operation",
    "tensorflow.DatasetV2",
    "jaxlib.PjitFunction",
}
_lineages: dict[int, tuple[str, frozenset[str]]] = {}


def _lineage(cls: type) -> frozenset[str]:
    """By id, so that no class is kept alive. The name guards against a reused one."""
    known = _lineages.get(id(cls))
    if not known or known[0] != cls.__name__:
        if len(_lineages) > 20_000:
            _lineages.clear()
        names = frozenset(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__)
        known = _lineages[id(cls)] = cls.__name__, names
    return known[1]


def is_opaque(cls: type) -> bool:
    return not _OPAQUE.isdisjoint(_lineage(cls))


def traits(value: Any) -> frozenset[str]:
    lineage = _lineage(type(value))
    if "torch.Tensor" in lineage:
        return frozenset(["autograd"] if value.grad_fn is not None else [])
    return frozenset(_TRAITS[name] for name in lineage if name in _TRAITS)


def payload(value: Any) -> tuple[int, int] | None:
    """The bytes and the elements of an array, tensor or string. A view counts all that it keeps alive."""
    cls = type(value)
    if cls in (str, bytes, bytearray):
        return sys.getsizeof(value), len(value)
    lineage = _lineage(cls)
    if "numpy.ndarray" in lineage:
        base = value.base if "numpy.ndarray" in _lineage(type(value.base)) else value
        return 112 + (0 if "numpy.memmap" in lineage else base.nbytes), value.size
    if "cupy.ndarray" in lineage:
        return 400 + (value if value.base is None else value.base).nbytes, value.size
    if "torch.Tensor" in lineage:
        base = value if value._base is None else value._base
        return 400 + base.numel() * base.element_size(), value.numel()
    if "jaxlib.ArrayImpl" in lineage:
        return 400 + value.nbytes, value.size
    if "tensorflow.EagerTensor" in lineage or "tensorflow.BaseResourceVariable" in lineage:
        elements = math.prod(value.shape)
        return 400 + elements * value.dtype.size, elements
    return None
