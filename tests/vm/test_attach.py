"""`--attach` under Yama, and into a container."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from guest import counter
from harness import BUILD, descendants, until

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
CAROL = 1103
LEAKS = """import time
kept = []
print("ready", flush=True)
while True:
    kept.append(b"x" * 50_000 + bytes(1))
    time.sleep(0.1)
"""


@pytest.fixture
def yama():
    SCOPE.write_text("1")
    yield
    SCOPE.write_text("0")


def test_the_sudo_line_works_as_printed_for_a_leakbrake_of_the_users_own(bare, yama):
    subprocess.run(["useradd", "-mu", str(CAROL), "carol"], check=True)
    Path("/etc/sudoers.d/carol").write_text("carol ALL=(ALL) NOPASSWD: ALL\n")
    home = Path("/home/carol")
    shutil.copytree(BUILD, own := home / "carol's env" / "bin", ignore=shutil.ignore_patterns("tests", "*.deb"))
    (home / "train.py").write_text(LEAKS)
    subprocess.run(["chown", "-R", "carol:", home], check=True)
    home.chmod(0o700)
    environment = {"PATH": f"{own}:/usr/bin:/bin", "HOME": str(home), "LEAKBRAKE_TEST_SITE": str(bare.directory)}
    options = {"user": CAROL, "group": CAROL, "extra_groups": [], "cwd": home, "env": environment}
    target = bare.start("python3", "train.py", **options)
    target.says("ready")
    refused = bare.start("leakbrake", "why", "--attach", target.pid, **options)
    assert refused.finish() == 1 and "kernel.yama.ptrace_scope is 1" in refused.err
    assert "leakbrake" not in Path(f"/proc/{target.pid}/maps").read_text()
    answer = bare.start("sh", "-c", re.search(r"(?m)^  sudo .*", refused.err)[0], **options)
    assert answer.finish() == 0 and "train.py:5   kept.append" in answer.out, answer.err
    until(lambda: counter(f"/proc/{target.pid}/status", "Threads") == 1, "the probe to leave")


def test_root_enters_a_container_that_cannot_see_our_files(site, yama):
    """It has other PIDs, users, mounts and no network, and its /tmp is noexec."""
    inside = f"""
        mount -t tmpfs -o noexec none /tmp; mount -t tmpfs none /var/tmp; mount -t tmpfs none /run
        mount -t tmpfs none {BUILD}; cd /var/tmp; printf %s "$0" >train.py; exec python3 train.py
    """
    namespaces = "unshare --user --map-root-user --pid --fork --mount-proc --net".split()
    container = site.start(*namespaces, "sh", "-ec", inside, LEAKS, user=CAROL, group=CAROL, cwd="/")
    container.says("ready")
    (pid,) = descendants(container.pid)
    job = site.ok("watch", "--attach", pid).strip()
    cause = until(lambda: site.why(job)["cause"], "a cause")
    assert cause["locations"][0] == {"file": "/var/tmp/train.py", "line": 5}
    site.ok("forget", job)
    until(
        lambda: [path.name for path in Path(f"/proc/{pid}/root/var/tmp").iterdir()] == ["train.py"], "our files to go"
    )
    assert container.err == ""
