"""The frameworks' own figures. A device that the job has not started is left alone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .steps import loaded


def _torch() -> Iterator[tuple[str, int]]:
    cuda = loaded("torch.cuda")
    if cuda and cuda.is_initialized():
        for index in range(cuda.device_count()):
            yield f"torch.cuda:{index}.allocated_bytes", cuda.memory_allocated(index)
            yield f"torch.cuda:{index}.reserved_bytes", cuda.memory_reserved(index)


def _tensorflow() -> Iterator[tuple[str, int]]:
    ops, eager = loaded("tensorflow.python.framework.ops"), loaded("tensorflow.python.eager.context")
    if ops and ops._default_graph_stack._global_default_graph:
        yield "tensorflow.graph_ops", ops._default_graph_stack._global_default_graph.version
    if eager and eager._context and eager._context._initialized:
        for index in range(eager._context.num_gpus()):
            yield f"tensorflow.GPU:{index}.allocated_bytes", eager._context.get_memory_info(f"GPU:{index}")["current"]


def _jax() -> Iterator[tuple[str, int]]:
    bridge = loaded("jax._src.xla_bridge")
    for backend in list(bridge._backends.values()) if bridge else ():
        for device in backend.local_devices():
            if stats := device.memory_stats():
                yield f"jax.{device.platform}:{device.id}.allocated_bytes", stats["bytes_in_use"]


def read() -> dict[str, int]:
    counters: dict[str, int] = {}
    for reader in (_torch, _tensorflow, _jax):
        with contextlib.suppress(Exception):
            counters.update(reader())
    return counters
