"""CPython's own tests give the same results under `run`, while the job is asked for its cause again and again.

Debian has them in libpython3.X-testsuite. PYTHON_WITH_TESTS names another Python that has its `test` package.
"""

import contextlib
import os
import subprocess
from xml.etree import ElementTree

import pytest

PYTHON = os.environ.get("PYTHON_WITH_TESTS", "/usr/bin/python3")
MODULES = "threading thread fork1 wait4 signal subprocess gc sys os multiprocessing_fork"
# These see the probe, and docs/causes.md says so.
SEE_THE_PROBE = (
    "test_get_count",  # counts the objects that an inquiry makes
    "test_pass_fds_redirected",  # lists all descriptors, and finds its socket
)


def command(module, results):
    return [PYTHON, "-m", "test", "--timeout", "600", "--junit-xml", results, f"test_{module}"]


def outcomes(results):
    cases = [
        case for case in ElementTree.parse(results).iter("testcase") if not case.get("name").endswith(SEE_THE_PROBE)
    ]
    return {case.get("name"): {part.tag for part in case} - {"system-out", "system-err"} for case in cases}


@pytest.mark.parametrize("module", MODULES.split())
def test_the_results_are_the_same(site, module):
    results = [site.directory / name for name in ("plain.xml", "watched.xml")]
    plain, run = site.start(*command(module, results[0])), site.run("", command(module, results[1]))
    while run.poll() is None:
        site.call("why", run.job_id)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(0.5)
    plain.finish(900)
    expected, found = map(outcomes, results)
    assert expected and found == expected, run.out[-6000:] + run.err[-6000:]
