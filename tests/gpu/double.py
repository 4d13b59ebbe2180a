"""Builds and scripts the NVML double."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from harness import BUILD, SOURCE, python

HERE = Path(__file__).resolve().parent


@functools.cache
def library(entry_version):
    root = subprocess.check_output([SOURCE / "tests/frameworks/environments", "nvml"], text=True).strip()
    (header,) = Path(root, "nvml/targets").glob("*/include/nvml.h")
    directory = BUILD / f"tests/gpu/v{entry_version}"
    directory.mkdir(parents=True, exist_ok=True)
    flags = f"-shared -fPIC -Wall -Wextra -Werror -Wmissing-prototypes -DENTRY_VERSION={entry_version}".split()
    includes = ["-isystem", header.parent, "-I", SOURCE / "src"]
    target = ["-o", directory / "libnvidia-ml.so.1", HERE / "nvml_double.c"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, *includes, *target], check=True)
    return directory


def script(site, text):
    path = site.directory / "script.new"
    path.write_text(text.replace("; ", "\n") + "\n")
    path.rename(site.directory / "script")


def install(site, text, entry_version=2):
    script(site, text)
    site.env.update(LD_LIBRARY_PATH=str(library(entry_version)), NVML_DOUBLE=str(site.directory))
    packages = site.directory / "site-packages"  # so that it counts as a library
    if not packages.exists():
        packages.symlink_to(HERE / "standin")
    site.env["PYTHONPATH"] = str(packages)


def hold(site, pid, text):
    """Have the driver say that a process holds this."""
    path = site.directory / f"{pid}.new"
    path.write_text(text.replace("; ", "\n") + "\n")
    path.rename(path.with_suffix(".uses"))


def trainer(base_mib, mib_per_s):
    return [sys.executable, HERE / "trainer.py", base_mib, mib_per_s]


def scene(code):
    return python("import os, signal, time, torch\nMIB = 1 << 20\n" + "\n".join(line[8:] for line in code.splitlines()))


def resources(job, kind="gpu"):
    return {resource["device"]: resource for resource in job["resources"] if resource["kind"] == kind}
