"""CPython's own tests give the same results under `run`, while the job is asked for its cause again and again.

conda-forge has the Pythons, and Debian their tests. No release of Debian has 3.12, so that runs those of 3.11. A test
that does not fit its Python fails in both runs.
"""

import contextlib
import subprocess
from xml.etree import ElementTree

import pytest
from harness import SOURCE, framework_python

SUITES = {"3.9": "3.9", "3.11": "3.11", "3.12": "3.11", "3.14": "3.14", "3.14t": "3.14"}
MODULES = "threading thread fork1 wait4 signal subprocess gc sys os multiprocessing_fork"
# These see the probe, and docs/causes.md says so.
SEE_THE_PROBE = (
    "test_get_count",  # these three count the objects that a search makes
    "test_get_objects_arguments",
    "test_getallocatedblocks",
    "test_pass_fds_redirected",  # lists all descriptors, and finds its socket
)
# Without leakbrake too, these never end on conda-forge's builds.
ENDLESS = ("test_recursionlimit_fatalerror", "test_4_daemon_threads", "test_shared_next")
OPTIONS = ["--timeout", "600", *(f"--ignore={name}" for name in ENDLESS)]


def command(version, module, results):
    return [framework_python(f"python{version}"), "-m", "test", *OPTIONS, "--junit-xml", results, f"test_{module}"]


def outcomes(results):
    cases = [
        case for case in ElementTree.parse(results).iter("testcase") if not case.get("name", "").endswith(SEE_THE_PROBE)
    ]
    return {case.get("name"): {part.tag for part in case} - {"system-out", "system-err"} for case in cases}


@pytest.mark.parametrize("module", MODULES.split())
@pytest.mark.parametrize("version", SUITES)
def test_the_results_are_the_same(site, version, module):
    site.env["PYTHONPATH"] = subprocess.check_output(
        [SOURCE / "tests/cpython/suites", SUITES[version]], text=True
    ).strip()
    results = [site.directory / name for name in ("plain.xml", "watched.xml")]
    plain, run = site.start(*command(version, module, results[0])), site.run("", command(version, module, results[1]))
    while run.poll() is None:
        site.call("why", run.job_id)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(0.5)
    plain.finish(900)
    expected, found = map(outcomes, results)
    differing = {name for name in {*expected, *found} if expected.get(name) != found.get(name)}
    assert len(expected) > 1 and not differing, f"{differing}\n{run.out[-6000:]}{run.err[-6000:]}"
