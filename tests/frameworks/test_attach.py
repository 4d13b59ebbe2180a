"""`--attach` in other builds of Python, and in a Jupyter kernel."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import LEAKBRAKE, framework_python, until

LEAKS = """import time
kept = []
print("ready", flush=True)
while True:
    kept.append(b"x" * 200_000 + bytes(1))
    time.sleep(0.02)
"""


def check_line(site, *command):
    (site.directory / "train.py").write_text(LEAKS)
    target = site.start(*command, "train.py")
    target.says("ready")
    job = site.ok("watch", "--attach", target.pid).strip()
    site.wait_for(job, lambda view: view["elapsed_s"] > 4)
    cause = site.why(job)["cause"]
    assert (cause["locations"][0]["line"], cause["holder"], target.err) == (5, "`kept`", "")


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"])
def test_each_python_is_entered(site, version):
    check_line(site, framework_python(f"python{version}"))


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_a_stripped_program_with_a_shared_libpython(site, version):
    prefix = Path(framework_python(f"python{version}")).parent.parent
    source = "int Py_BytesMain(int, char **); int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }"
    flags = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", f"-lpython{version}"]
    subprocess.run(["cc", "-s", "-xc", "-", "-o", site.directory / "host", *flags], input=source, text=True, check=True)
    check_line(site, "env", f"PYTHONHOME={prefix}", "./host")


def test_a_job_under_gevent(site):
    check_line(site, framework_python("data"), "-m", "gevent.monkey")


def test_the_switch_of_pep_768_is_respected(site):
    code = "import time; print('ready', flush=True); time.sleep(1000)"
    target = site.start(framework_python("python3.14"), "-X", "disable-remote-debug", "-c", code)
    target.says("ready")
    done = site.call("why", "--attach", target.pid)
    assert done.returncode == 1 and "remote debugging switched off" in done.stderr
    assert "leakbrake-attach" not in Path(f"/proc/{target.pid}/maps").read_text()


def test_a_jupyter_kernel(site):
    cell = """import numpy, os, time
print(os.getpid(), file=open("pid", "w"), flush=True)
history = []
while not os.path.exists("enough"):
    history.append(numpy.ones(1 << 15))
    time.sleep(0.1)"""
    site.env["IPYTHONDIR"] = str(site.directory)
    (site.directory / "cells").write_text(json.dumps([cell, "print(len(history) > 100)"]))
    with (site.directory / "cells").open() as cells:
        driver = site.start(framework_python("notebook"), Path(__file__).with_name("drive_kernel.py"), stdin=cells)
    pid = until(
        lambda: (site.directory / "pid").exists() and (site.directory / "pid").read_text().strip(), "the kernel"
    )
    asked = site.start(LEAKBRAKE, "why", "--attach", pid)
    assert asked.finish() == 0 and "`history` gains" in asked.out and "history.append(numpy" in asked.out
    (site.directory / "enough").touch()
    assert driver.finish() == 0 and [shown["text"] for shown in json.loads(driver.out)] == ["", "True\n"]
