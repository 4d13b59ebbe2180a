"""The recorder builds for arm64, and needs only glibc there."""

import re
import subprocess

from harness import SOURCE


def test_the_recorder_builds(tmp_path):
    library = tmp_path / "recorder.so"
    flags = "-std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -pthread -fPIC -shared -static-libgcc".split()
    sources = sorted(path for path in (SOURCE / "src/recorder").glob("*.c") if path.name != "shim.c")
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, "-I", SOURCE / "src", "-o", library, *sources], check=True)
    described = subprocess.check_output(["readelf", "--file-header", "--dynamic", library], text=True)
    needed = set(re.findall(r"Shared library: \[(.*)\]", described))
    assert "AArch64" in described and "libc.so.6" in needed <= {"libc.so.6", "ld-linux-aarch64.so.1"}
