"""The gate on a one-minute PyTorch leaker and on its fixed twin, many at once so that the machine is loaded."""

import os

from harness import corpus_job

AT_ONCE = 5 * min(len(os.sched_getaffinity(0)), 5)
# The corpus's jobs never end. The alarm is a minute from the start, imports included.
ONE_MINUTE = """import os, runpy, signal, sys
signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
signal.alarm(60)
sys.path.insert(0, os.path.dirname(sys.argv[1]))
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def statuses(site, runs):
    """How each of the two ended, in that many runs."""
    ends = {"torch_loss_sum": [], "torch_loss_sum_fixed": []}
    queue = list(ends) * runs
    for first in range(0, len(queue), AT_ONCE):
        batch = []
        for name in queue[first : first + AT_ONCE]:
            *interpreter, script = corpus_job(name)
            batch.append((name, site.run("--fail-on-leak", [*interpreter, "-c", ONE_MINUTE, script])))
        for name, run in batch:
            ends[name].append(run.finish(600))
            if ends[name][-1] != (0 if name.endswith("fixed") else 120):
                print(name, run.err.splitlines()[-1], flush=True)
    return ends.values()
