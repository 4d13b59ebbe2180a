"""Drives the real programs. Shared by every suite."""

import contextlib
import functools
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("LEAKBRAKE_BUILD", SOURCE / "build")).resolve()
CORPUS = SOURCE / "tests" / "corpus"
LEAKBRAKE, LEAKBRAKED, HOG = (str(BUILD / name) for name in ("leakbrake", "leakbraked", "tests/jobs/hog"))
MIB = 1 << 20
NOBODY = 65534
SPEED = 4
PATIENCE = int(os.environ.get("LEAKBRAKE_PATIENCE", "120"))


def until(condition, what="the condition", patience=PATIENCE):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def stat(pid):
    """The fields of /proc/PID/stat after the name, or None."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def state(pid):
    return (stat(pid) or ["gone"])[0]


def alive(pid):
    return state(pid) not in ("gone", "Z", "X")


def descendants(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, path.read_text().split()):
                found += [child, *descendants(child)]
    return found


def helper_pid(daemon, name):
    def find():
        for pid in descendants(daemon):
            with contextlib.suppress(OSError):
                if alive(pid) and Path(f"/proc/{pid}/comm").read_text().strip() == name:
                    return pid
        return None

    return until(find, name)


def python(code):
    return [sys.executable, "-u", "-c", textwrap.dedent(code)]


def hog(options):
    return [HOG, *options.split()]


def leaks_until_told(mib_per_s):
    """On the simulated clock. It stops growing when the file "enough" exists."""
    return python(f"""
        import os, time
        kept, start = [], time.monotonic()
        while not os.path.exists("enough"):
            while len(kept) < (time.monotonic() - start) * {SPEED * mib_per_s * 16}:
                kept.append(b"x" * (64 << 10))
            time.sleep(0.02)
        time.sleep(1000)
    """)


def saves_on_usr1():
    """It holds 200 MiB, says "saving" on USR1, and exits with 7 on TERM."""
    return python("""
        import signal, sys, time
        signal.signal(signal.SIGUSR1, lambda *_: print("saving"))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        kept = b"x" * (200 << 20)
        print("ready")
        time.sleep(1000)
    """)


def kinds(job):
    return [event["kind"] for event in job["events"]]


def peer_pid(path):
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(path))
        return int.from_bytes(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], sys.byteorder)


def needs_root(test):
    import pytest

    return pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="needs root")(test)


def as_nobody(site):
    """Options for running our programs as another user, who may not be able to reach the build tree."""
    site.directory.chmod(0o777)
    for program in (LEAKBRAKE, LEAKBRAKED, HOG):
        shutil.copy(program, site.directory)
    return {"user": NOBODY, "group": NOBODY, "extra_groups": [], "executable": site.directory / "leakbrake"}


class Process(subprocess.Popen):
    """A child whose output goes to files, so that nothing waits on a pipe."""

    was_killed = False

    def __init__(self, command, stem, **options):
        self.out_path, self.err_path = Path(f"{stem}.out"), Path(f"{stem}.err")
        with self.out_path.open("w") as out, self.err_path.open("w") as err:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, "start_new_session": True}
            super().__init__([str(word) for word in command], **{**defaults, **options})

    @property
    def out(self):
        return self.out_path.read_text(errors="replace")

    @property
    def err(self):
        return self.err_path.read_text(errors="replace")

    def says(self, pattern, patience=PATIENCE):
        def look():
            ended = self.poll() is not None
            match = re.search(pattern, self.out + self.err)
            assert match or not ended, f"it ended without {pattern!r}:\n{self.out}{self.err}"
            return match

        return until(look, repr(pattern), patience)

    @property
    def job_id(self):
        return self.says(r"watching .* as (j-\w+)")[1]

    @property
    def ready_pid(self):
        return int(self.says(r"ready (\d+)\n")[1])

    def kill(self):
        self.was_killed = True
        super().kill()

    def finish(self, patience=PATIENCE):
        return self.wait(patience)


class Site:
    """A directory, an environment and the processes started in it. All of them end with it."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.socket = self.directory / "socket"
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("LEAKBRAKE_", "SLURM_"))}
        self.env.update(
            XDG_RUNTIME_DIR=str(directory),
            XDG_CONFIG_HOME=str(directory),
            XDG_STATE_HOME=f"{directory}/home",
            no_proxy="*",
            LEAKBRAKE_TEST_SITE=str(directory),
        )
        self.env["LEAKBRAKE_WITHOUT"] = os.environ.get("LEAKBRAKE_WITHOUT", "")
        self.processes = []
        self.daemon = None

    def start(self, *command, **options):
        options = {"env": self.env, "cwd": self.directory, **options}
        self.processes.append(Process(command, self.directory / f"p{len(self.processes)}", **options))
        return self.processes[-1]

    def simulate_clock(self):
        """Daemons that start after this see SPEED seconds pass in each real one."""
        self.env["LEAKBRAKE_CLOCK_SPEED"] = str(SPEED)

    def start_daemon(self, *flags, **options):
        self.daemon = self.start(LEAKBRAKED, "--socket", self.socket, "--listen", "127.0.0.1:0", *flags, **options)
        self.port = int(self.daemon.says(r"127\.0\.0\.1:(\d+)")[1])
        self.daemon.says("is ready")
        self.env["LEAKBRAKE_SOCKET"] = str(self.socket)
        return self.daemon

    def start_configured(self, text, *flags):
        """Lines may be given with "; " between them."""
        (self.directory / "leakbrake.conf").write_text(text.replace("; ", "\n"))
        return self.start_daemon("--config", "leakbrake.conf", *flags)

    def run(self, flags, command, **options):
        return self.start(LEAKBRAKE, "run", *flags.split(), "--", *command, **options)

    def run_script(self, flags, code, name="train.py", interpreter=sys.executable, **options):
        """`marks` of the result gives the comment of each line that a list of locations names."""
        (self.directory / name).write_text(code := textwrap.dedent(code))
        run = self.run(flags, [interpreter, "-u", name], **options)
        run.marks = lambda places: [code.splitlines()[place["line"] - 1].partition("# ")[2] for place in places]
        return run

    def call(self, *arguments, **options):
        options = {"env": self.env, "cwd": self.directory, "timeout": PATIENCE, "text": True, **options}
        return subprocess.run([LEAKBRAKE, *map(str, arguments)], capture_output=True, check=False, **options)

    def ok(self, *arguments, **options):
        done = self.call(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options))

    def show(self, job):
        return self.json("show", job)

    def wait_for(self, job, condition, patience=PATIENCE):
        def look():
            view = self.show(job)
            time.sleep(0.05)
            return view if condition(view) else None

        return until(look, f"a change in {job}", patience)

    def why(self, job):
        """On a busy machine the command may stop waiting for the search."""
        self.ok("why", job)
        return self.wait_for(job, lambda view: not view["probe_asked"])

    def request(self, method, path, body=None, tcp=False, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        if not tcp:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self.socket))
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def http(self, *arguments, **options):
        with self.request(*arguments, **options) as reply:
            text = reply.read().decode()
            return reply.status, json.loads(text) if reply.headers["Content-Type"] == "application/json" else text

    def leftovers(self):
        """Every process that was started from this site, however far it has detached."""
        mark = f"LEAKBRAKE_TEST_SITE={self.directory}\0".encode()
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if mark in path.read_bytes():
                    yield int(path.parent.name)

    def close(self):
        healthy = True
        # One that a test has killed cannot be reaped until its last thread has gone.
        if self.daemon and not self.daemon.was_killed and self.daemon.poll() is None and alive(self.daemon.pid):
            self.daemon.send_signal(signal.SIGCONT)
            self.daemon.terminate()
            healthy = self.daemon.finish() == 0
        elif self.daemon:
            healthy = self.daemon.finish() in (0, -signal.SIGKILL)
        while pids := list(self.leftovers()):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
        for process in self.processes:
            process.kill()
            process.wait()
            assert not re.search("Sanitizer|runtime error", process.err), process.err
        assert healthy, self.daemon.err


@functools.cache
def framework_python(name):
    root = subprocess.check_output([SOURCE / "tests/frameworks/environments", name], text=True).strip()
    return f"{root}/{name}/bin/python"


def corpus_job(name):
    return ["env", "OMP_NUM_THREADS=1", framework_python(name.split("_")[0]), CORPUS / "jobs" / f"{name}.py"]
