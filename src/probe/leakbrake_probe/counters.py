"""The frameworks' own figures. A device that the job has not started is left alone."""

from __future__ import annotations

import atexit
import os
from _thread import allocate_lock

from . import finish, inherited, native
from .steps import loaded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from . import Link

    # The framework, its name for the device, a hint at which GPU that is, and figures in bytes.
    Device = tuple[str, str, str, dict[str, int]]

MAX_DEVICES = 16

# A thread that is inside a framework's C++ when the interpreter shuts down aborts the process, so the exit waits.
in_framework = allocate_lock()
_holds_exit = False
_reported: tuple[Link | None, str] = (None, "")
_told_rank: Link | None = None
_known: dict[int, tuple[str, int]] = {}  # each CUDA device's hint and size


def _renew_lock() -> None:
    global in_framework
    in_framework = allocate_lock()


os.register_at_fork(after_in_child=_renew_lock)


def _visible(index: int) -> str:
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return entries[index].strip() if entries[0] and index < len(entries) else str(index)


def _torch() -> Iterator[Device]:
    cuda = loaded("torch.cuda")
    for index in range(cuda.device_count()) if cuda and cuda.is_initialized() else ():
        stats = cuda.memory_stats_as_nested_dict(index)
        figures = {key: stats[key]["all"]["current"] for key in ("allocated_bytes", "reserved_bytes")}
        if stats.get("num_ooms"):
            figures["failures"] = stats["num_ooms"]
        if any(figures.values()):
            if index not in _known:
                properties = cuda.get_device_properties(index)
                _known[index] = str(getattr(properties, "uuid", _visible(index))), properties.total_memory
            hint, total = _known[index]
            share = getattr(cuda, "get_per_process_memory_fraction", lambda _: 1)(index)
            if 0 < share < 1:
                figures["capacity_bytes"] = int(share * total)
            yield "torch", f"cuda:{index}", hint, figures


def _tensorflow() -> Iterator[Device]:
    eager = None if "tensorflow" in inherited else loaded("tensorflow.python.eager.context")
    context = eager and eager._context
    if not context or not context._initialized:
        return
    for index in range(context.num_gpus()):
        info = context.get_memory_info(f"GPU:{index}")
        if info["peak"]:
            yield "tensorflow", f"GPU:{index}", _visible(index), {"allocated_bytes": info["current"]}


def _jax() -> Iterator[Device]:
    names = {"bytes_in_use": "allocated_bytes", "pool_bytes": "reserved_bytes", "bytes_limit": "capacity_bytes"}
    bridge = None if "jax" in inherited else loaded("jax._src.xla_bridge")
    for platform, backend in list(bridge._backends.items()) if bridge else ():
        for device in backend.local_devices() if platform != "cpu" else ():
            stats = device.memory_stats() or {}
            if stats.get("peak_bytes_in_use"):
                figures = {ours: stats[theirs] for theirs, ours in names.items() if stats.get(theirs) is not None}
                index = device.local_hardware_id or 0
                yield "jax", f"{device.platform}:{device.id}", _visible(index), figures


def _devices() -> list[Device]:
    devices: list[Device] = []
    with in_framework:
        for reader in (_torch, _tensorflow, _jax):
            try:
                devices += reader()
            except Exception:  # these are private parts, and any release may move them
                continue
    return devices[:MAX_DEVICES]


def read() -> dict[str, int]:
    counters = {
        f"{maker}.{name}.{key}": value for maker, name, _, figures in _devices() for key, value in figures.items()
    }
    ops = loaded("tensorflow.python.framework.ops")
    graph = getattr(getattr(ops, "_default_graph_stack", None), "_global_default_graph", None)
    return {**counters, "tensorflow.graph_ops": graph.version} if graph else counters


def _describe(device: Device) -> str:
    _, name, hint, figures = device
    plain = "".join(letter for letter in hint if letter.isalnum() or letter == "-")
    return f'{{"name": "{name}", "hint": "{plain}"' + "".join(f', "{k}": {int(v)}' for k, v in figures.items()) + "}"


def _report_rank(link: Link) -> None:
    """For ranks that were spawned from Python, and so have no launcher's environment."""
    global _told_rank
    groups = None if link is _told_rank else loaded("torch.distributed.distributed_c10d")
    try:
        rank = groups.get_rank() if groups and groups.is_initialized() else None
    except Exception:
        return
    if rank is not None:
        link.send(f'{{"version": 1, "rank": {rank}}}')
        _told_rank = link


def report(link: Link) -> None:
    global _reported, _holds_exit
    if not _holds_exit:  # only now, so that it comes before the frameworks' own clean-up
        _holds_exit = True
        atexit.register(finish if native else lambda: in_framework.acquire(timeout=2))
    with in_framework:
        _report_rank(link)
    text = ", ".join(map(_describe, _devices()))
    if (link, text) != _reported and (text or _reported[1]):
        link.send(f'{{"version": 1, "gpus": [{text}]}}')
        _reported = link, text
