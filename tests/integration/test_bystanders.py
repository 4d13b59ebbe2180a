"""Healthy programs that a thread of ours could disturb. Each exits with 0 if it was not."""

import pytest
from harness import python

FORKS_IN_A_THREAD = """
    import os, signal, threading, time
    statuses = []
    def work():
        child = os.fork()
        if not child:
            signal.alarm(60)
            return time.sleep(1)
        statuses.append(os.waitpid(child, 0)[1])
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert statuses == [0], statuses
"""
LOOPS_OVER_MODULES = """
    import sys, time
    for _ in sys.modules:
        time.sleep(0.03)
"""


@pytest.mark.parametrize("code", [FORKS_IN_A_THREAD, LOOPS_OVER_MODULES], ids=["fork in a thread", "sys.modules"])
def test_the_idle_probe_changes_nothing(site, code):
    run = site.run("", python(code))
    assert run.finish() == 0, run.err


def test_a_search_runs_none_of_the_jobs_code_and_keeps_no_file_open(site):
    code = """
        import os, threading, time
        faults, main = set(), threading.get_ident()
        class Cycle:
            def __init__(self):
                self.me = self
            def __del__(self):
                if threading.get_ident() != main:
                    faults.add("a finalizer in another thread")
        class Proxy:
            __dict__ = property(lambda self: faults.add("a property"))
        def save(text):
            file = open("saved", "w")
            file.write(text)
            time.sleep(0.002)
        proxy, heap = Proxy(), {i: {j: [[1], [2]] for j in range(20)} for i in range(20)}
        count = late = 0
        while not os.path.exists("go"):
            count += 1
            Cycle()
            save(str(count))
            late += open("saved").read() != str(count)
        print(faults, late)
    """
    run = site.run("", python(code))
    site.wait_for(run.job_id, lambda job: job["probes"])
    site.ok("why", run.job_id)
    (site.directory / "go").touch()
    assert (run.finish(), run.out) == (0, "set() 0\n")


def test_a_search_does_not_import_typing_which_dataclasses_would_find_half_done(site):
    code = """
        import os, sys, time
        while not os.path.exists("go"):
            time.sleep(0.02)
        print("leakbrake_probe.holders" in sys.modules, "typing" in sys.modules)
    """
    run = site.run("", python(code))
    site.wait_for(run.job_id, lambda job: job["probes"])
    site.why(run.job_id)
    (site.directory / "go").touch()
    assert (run.finish(), run.out) == (0, "True False\n")
