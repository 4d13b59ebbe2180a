import os
import types
from pathlib import Path

MIB = 1 << 20
CONTEXT_MIB = 300
GPU = os.environ.get("STANDIN_GPU", "0")
TOTAL = 16000 * MIB
allocated = reserved = 0
fraction = 1.0


def reserve(size):
    global reserved
    if size > reserved:
        reserved = -(-size // (2 * MIB)) * 2 * MIB
        path = Path(os.environ["NVML_DOUBLE"], f"{os.getpid()}.new")
        path.write_text(f"{GPU} compute {os.environ.get('STANDIN_FIGURE') or CONTEXT_MIB + reserved // MIB}\n")
        path.rename(path.with_suffix(".uses"))


def allocate(size):
    global allocated
    allocated += size
    reserve(allocated)


def is_available():
    return True


def is_initialized():
    return reserved > 0


def device_count():
    return 1


def memory_allocated():
    return allocated


def memory_stats_as_nested_dict(index):
    return {"allocated_bytes": {"all": {"current": allocated}}, "reserved_bytes": {"all": {"current": reserved}}}


def get_device_properties(index):
    return types.SimpleNamespace(uuid=f"{int(GPU):08}-aaaa-bbbb", total_memory=TOTAL)


def get_per_process_memory_fraction(index):
    return fraction
