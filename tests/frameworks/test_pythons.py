"""The recorder in other builds of Python, beside other allocators, and in a program that embeds Python."""

import subprocess
import sys
from pathlib import Path

import pytest
from harness import framework_python, kinds

LEAK = """import time
kept = []
def batch():
    return b"x" * 200_000 + b"y"
while True:
    kept.append(batch())
    time.sleep(0.02)
"""


def check_leak(site, command, code=LEAK, lines=(6, 4)):
    (site.directory / "train.py").write_text(code)
    run = site.run("", [*command, "train.py"])
    site.wait_for(run.job_id, lambda job: job["probes"] and job["elapsed_s"] > 3)
    job = site.why(run.job_id)
    assert [place["line"] for place in job["cause"]["locations"]] == list(lines) and "warning" not in kinds(job)


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.13", "3.14"])
def test_each_python_gets_its_lines(site, version):
    check_leak(site, [framework_python(f"python{version}")])


def test_a_free_threaded_python_gets_its_lines_for_what_malloc_gives(site):
    """Its own objects come from a heap that it reserves at its start."""
    code = LEAK.replace("import time", "import ctypes, time").replace('b"x" * 200_000 + b"y"', "Block(10**5)")
    block = "kept, Block = [], lambda n: (ctypes.CDLL(None).strdup(b'x' * n), b'x' * n)"
    check_leak(site, [framework_python("python3.14t")], code.replace("kept = []", block), [6, 2])


@pytest.mark.parametrize("name", ["libjemalloc.so", "libtcmalloc_minimal.so", "libasan.so"])
def test_a_preloaded_allocator_is_measured_too(site, name):
    if name == "libasan.so":
        library = subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
    else:
        library = Path(framework_python("allocators")).parent.parent / "lib" / name
    assert Path(library).exists()
    check_leak(site, ["env", f"LD_PRELOAD={library}", "ASAN_OPTIONS=quarantine_size_mb=0", sys.executable])


EMBEDS = """
#include <Python.h>
int main(void) {
    for (int i = 0; i < 5; i++) {
        Py_Initialize();
        if (PyRun_SimpleString("import sys, time; time.sleep(0.7); print(bool(sys.modules['leakbrake_probe'].native))"))
            return 1;
        if (Py_FinalizeEx())
            return 2;
        usleep(300000);
    }
}
"""


def test_a_program_may_restart_its_python(site):
    prefix = Path(framework_python("python3.13")).parent.parent
    (site.directory / "host.c").write_text(EMBEDS)
    flags = [f"-I{prefix}/include/python3.13", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lpython3.13"]
    subprocess.run(["gcc", "host.c", "-o", "host", *flags], cwd=site.directory, check=True)
    run = site.run("", ["env", f"PYTHONHOME={prefix}", "./host"])
    assert (run.finish(), run.out) == (0, "True\n" * 5), run.err
