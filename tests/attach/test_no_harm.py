"""Attaches again and again to jobs that check their own work, while the attaching processes are killed at any step."""

import contextlib
import fcntl
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from harness import LEAKBRAKE, PATIENCE, framework_python, state, until

HERE = Path(__file__).parent
KINDS = ["malloc", "threads", "c_call", "forking", "raw_sleep", "sleep", "read", "select", "lock", "stopped"]
PYTHONS = ["system", "oldest", "python3.12", "python3.13", "python3.14"]
ATTACHES = -(-int(os.environ.get("LEAKBRAKE_ATTACHES", "1000")) // (len(KINDS) * len(PYTHONS)))
ATTACHES_PER_TARGET = 2
STEPS = 9


class Target:
    """Unless it makes raw calls, it gets a signal whenever it has answered the last."""

    def __init__(self, site, interpreter, kind):
        command = [interpreter, HERE / "target.py", "malloc" if kind == "stopped" else kind]
        self.process = site.start(*command, stdout=subprocess.PIPE, bufsize=0)
        self.pid, self.answers, self.is_done = self.process.pid, 0, False
        assert self.process.stdout.read(1) == b"!"
        # Python itself overlooks a signal that comes just before it blocks, so those that block get it when they have.
        self.blocks = kind in ("sleep", "read", "select", "lock")
        self.sender = threading.Thread(target=self.send_signals if kind != "raw_sleep" else lambda: None, daemon=True)
        self.sender.start()

    def is_ready_for_signal(self):
        with contextlib.suppress(OSError):
            call = Path(f"/proc/{self.pid}/syscall").read_text().split()[0]
            return not self.blocks or state(self.pid) == "t" or call not in ("running", "-1")
        return True

    def send_signals(self):
        while not self.is_done:
            time.sleep(random.choice([0.001, 0.002, 0.01, 0.5 if self.blocks else 0]) * random.random() + 0.001)
            until(self.is_ready_for_signal, "a wait")
            self.process.send_signal(signal.SIGRTMIN)
            if not select.select([self.process.stdout], [], [], PATIENCE)[0] or self.process.stdout.read(1) != b".":
                self.answers = None
                return
            self.answers += 1

    def finish(self):
        self.is_done = True
        self.sender.join()
        assert self.process.poll() is None, f"status {self.process.returncode}: {self.process.err}"
        assert self.answers is not None, "a signal was lost"
        until(self.is_ready_for_signal, "a wait")
        self.process.terminate()
        assert (self.process.finish(), self.process.err) == (0, "")


def helpers(site):
    for pid in site.leftovers():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "lb-attach\n" and state(pid) != "Z":
                yield pid


def attach(site, target, fault, is_stopped):
    environment = {
        **site.env,
        "LD_PRELOAD": str(site.directory / "faults.so"),
        "HOLD_LOG": str(site.directory / "holds"),
    }
    if fault == "at a step":
        environment["DIE_AT"] = str(random.randint(1, STEPS))
    if is_stopped:
        os.kill(target.pid, signal.SIGSTOP)
    command = site.start(LEAKBRAKE, "watch", "--attach", target.pid, env=environment)
    if is_stopped:
        time.sleep(random.random() * 0.1)
        until(lambda: state(target.pid) == "T", "the stop to hold")
        os.kill(target.pid, signal.SIGCONT)
    if fault:
        time.sleep(random.random() * 0.08 + (0.04 if fault == "at a step" else 0))
        command.kill()
        for pid in helpers(site):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        command.finish()
    else:
        assert command.finish() == 0, command.err
        site.wait_for(str(target.pid), lambda job: job["probes"] > 0)
    site.call("forget", target.pid)
    until(lambda: "leakbrake-table" not in Path(f"/proc/{target.pid}/maps").read_text(), "the hooks to go")


@pytest.fixture
def stale_directories():
    """A helper that is killed cannot remove its own."""
    before = set(Path("/tmp").glob("leakbrake-attach-*"))
    yield
    for path in set(Path("/tmp").glob("leakbrake-attach-*")) - before:
        with contextlib.suppress(OSError):
            fd = os.open(path, os.O_RDONLY)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if (
                    time.time() - path.stat().st_mtime > 30
                ):  # another test's target may still be loading from a newer one
                    shutil.rmtree(path)
            finally:
                os.close(fd)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("python", PYTHONS)
def test_no_target_is_harmed(stale_directories, site, python, kind):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", site.directory / "faults.so", HERE / "tracer_faults.c"], check=True)
    interpreter = sys.executable if python == "system" else framework_python(python)
    for first in range(0, ATTACHES, ATTACHES_PER_TARGET):
        target = Target(site, interpreter, kind)
        for _ in range(min(ATTACHES_PER_TARGET, ATTACHES - first)):
            attach(site, target, random.choice([None, None, "at a step", "at any time"]), kind == "stopped")
        target.finish()
    if log := os.environ.get("LEAKBRAKE_HOLD_LOG"):
        with open(log, "a") as file, contextlib.suppress(FileNotFoundError):
            file.write((site.directory / "holds").read_text())
