import os
import traceback
import types
from pathlib import Path

MIB = 1 << 20
CONTEXT_MIB = 300
GPU = os.environ.get("STANDIN_GPU", "0")
TOTAL = int(os.environ.get("STANDIN_TOTAL", "16000")) * MIB
allocated = reserved = failures = 0
unusable = 0  # of the cache, as if it lay in small pieces
fraction = 1.0


def reserve(size):
    global reserved
    if size > reserved:
        reserved = -(-size // (2 * MIB)) * 2 * MIB
        path = Path(os.environ["NVML_DOUBLE"], f"{os.getpid()}.new")
        path.write_text(f"{GPU} compute {os.environ.get('STANDIN_FIGURE') or CONTEXT_MIB + reserved // MIB}\n")
        path.rename(path.with_suffix(".uses"))


class OutOfMemoryError(RuntimeError):
    pass


def _run_out(size, free):
    """In the words of PyTorch 2."""
    global failures
    failures += 1
    figures = (size, TOTAL, free, CONTEXT_MIB * MIB + reserved, allocated, reserved - allocated)
    raise OutOfMemoryError(
        "CUDA out of memory. Tried to allocate {}. GPU 0 has a total capacity of {} of which {} is free. Including "
        "non-PyTorch memory, this process has {} memory in use. Of the allocated memory {} is allocated by PyTorch, "
        "and {} is reserved by PyTorch but unallocated.".format(*(f"{figure / MIB:.2f} MiB" for figure in figures))
    )


def allocate(size):
    global allocated
    if size > 0 and "STANDIN_TOTAL" in os.environ:
        free = TOTAL - (CONTEXT_MIB + int(os.environ.get("STANDIN_OTHERS", "0"))) * MIB - reserved
        if allocated + unusable + size > reserved + free:
            _run_out(size, free)
    allocated += size
    reserve(allocated + unusable)


class Memory:
    """torch.cuda.memory: a block has its frames only if it was made while the history was on."""

    def __init__(self):
        self.is_recording, self.blocks = False, {}

    def note(self, key, size):
        stack = reversed(traceback.extract_stack()) if self.is_recording else ()
        frames = [{"filename": f.filename, "line": f.lineno, "name": f.name} for f in stack]
        self.blocks[key] = {"size": size, "state": "active_allocated", "frames": frames}

    def _record_memory_history(self, enabled="all", context="all", stacks="all", max_entries=None):
        self.is_recording = enabled is not None

    def _snapshot(self):
        return {"segments": [{"blocks": list(self.blocks.values())}]}


memory = Memory()


def is_available():
    return True


def is_initialized():
    return reserved > 0


def device_count():
    return 1


def memory_allocated():
    return allocated


def memory_stats_as_nested_dict(index):
    figures = {"allocated_bytes": allocated, "reserved_bytes": reserved, "active": len(memory.blocks)}
    return {"num_ooms": failures, **{key: {"all": {"current": figure}} for key, figure in figures.items()}}


def get_device_properties(index):
    return types.SimpleNamespace(uuid=f"{int(GPU):08}-aaaa-bbbb", total_memory=TOTAL)


def get_per_process_memory_fraction(index):
    return fraction
