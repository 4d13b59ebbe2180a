"""The two simplest ways to sample processes each second, for comparison: `peers.py psutil|pread PID...`"""

import contextlib
import os
import sys
import time

kind, pids = sys.argv[1], list(map(int, sys.argv[2:]))
if kind == "psutil":
    import psutil

    processes = [psutil.Process(pid) for pid in pids]
else:
    files = [os.open(f"/proc/{pid}/stat", os.O_RDONLY) for pid in pids]
print("ready", os.getpid(), flush=True)
while True:
    if kind == "psutil":
        for process in processes:
            with contextlib.suppress(psutil.Error), process.oneshot():
                process.memory_info(), process.cpu_times()
    else:
        for file in files:
            os.pread(file, 1024, 0)
    time.sleep(1)
