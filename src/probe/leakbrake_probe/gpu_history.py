"""Which lines allocate a GPU's growing memory, by PyTorch's own record of its live blocks."""

from __future__ import annotations

import os
from collections import Counter

from .cause import Cause, Location, Span, size
from .effort import pause
from .hints import Any
from .stacks import is_users
from .steps import loaded

# A snapshot holds the GIL while it lists every block.
MAX_BLOCKS = 10_000
# The least of a few snapshots leaves out each step's temporaries.
SNAPSHOTS = 3
BETWEEN_S = 0.04
MIN_BYTES = 1 << 20
MIN_SHARE = 0.1

Stack = tuple[Location, ...]


def _stack(block: dict[str, Any]) -> Stack:
    lines = ((frame["filename"], frame["line"]) for frame in block.get("frames", ()))
    return tuple(line for line in lines if line[0].endswith((".py", ">")) and is_users(line[0]))[:3]


class GpuHistory:
    def __init__(self) -> None:
        self.floors: list[tuple[Span, Counter[Stack]]] = []
        self.switched_on_in = 0  # the process; a forked child must not touch CUDA

    def _can_look(self) -> bool:
        cuda = loaded("torch.cuda")
        if not cuda or not cuda.is_initialized() or not hasattr(loaded("torch")._C, "_cuda_isHistoryEnabled"):
            return False
        stats = map(cuda.memory_stats_as_nested_dict, range(cuda.device_count()))
        return sum(int(each["active"]["all"]["current"]) for each in stats) <= MAX_BLOCKS

    def _live_bytes(self) -> Counter[Stack]:
        found: Counter[Stack] = Counter()
        for segment in loaded("torch.cuda").memory._snapshot()["segments"]:
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    found[_stack(block)] += block["size"]
        return found

    def observe(self, span: Span) -> None:
        """A history that the job records itself is read, and left as it is."""
        if not self._can_look():
            return
        if not loaded("torch")._C._cuda_isHistoryEnabled():
            self.switched_on_in = os.getpid()
            loaded("torch.cuda").memory._record_memory_history("state", context="state", stacks="python", max_entries=1)
            return  # what each step makes anew has no line until the next
        floor = self._live_bytes()
        for _ in range(SNAPSHOTS - 1):
            pause(BETWEEN_S)
            floor &= self._live_bytes()
        self.floors = [*self.floors[:1], (span, floor)]

    def close(self) -> None:
        if self.switched_on_in == os.getpid():
            loaded("torch.cuda").memory._record_memory_history(None)
        self.switched_on_in = 0

    def cause(self, rate: float) -> Cause | None:
        if len(self.floors) < 2:
            return None
        (first, before), (last, now) = self.floors
        grown = Counter({stack: amount for stack, amount in (now - before).items() if stack})
        if not grown:
            return None
        stack = grown.most_common(1)[0][0]
        amount = sum(part for other, part in grown.items() if other[0] == stack[0])
        seconds = last.seconds - first.seconds
        share = min(amount / (rate * seconds or sum(grown.values())), 1)
        if amount < MIN_BYTES or share < MIN_SHARE:
            return None
        summary = f"{share:.0%} of the growth on the GPU ({size(amount)} in {seconds:.0f} s) is allocated on this line"
        advice = "Let go of what is made there once it has been used, or move it to the host with .detach().cpu()."
        return Cause("allocation", summary + ", and is still held.", advice, list(stack), library="torch", share=share)
