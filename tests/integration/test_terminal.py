"""Job control, under a real interactive shell."""

import fcntl
import os
import re
import select
import signal
import sys
import termios

import pytest
from harness import HOG, LEAKBRAKE, alive, kinds, state, until


class Terminal:
    def __init__(self, site):
        self.fd, other = os.openpty()
        self.seen = ""
        self.shell = site.start(
            *["bash", "--norc", "--noediting", "-i"],
            stdin=other,
            stdout=other,
            stderr=other,
            env={**site.env, "PS1": "prompt> ", "TERM": "dumb", "HISTFILE": ""},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(other)
        self.expect("prompt> ")

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, pattern):
        def look():
            while select.select([self.fd], [], [], 0)[0]:
                self.seen += os.read(self.fd, 65536).decode()
            return re.search(pattern, self.seen)

        match = until(look, repr(pattern))
        self.seen = self.seen[match.end() :]
        return match

    def run(self, line):
        self.type(f"{LEAKBRAKE} run {line}\n")
        return self.expect(r"as (j-\w+),")[1], int(self.expect(r"ready (\d+)\s")[1])

    def status(self):
        self.expect("prompt> ")
        self.type("echo status $?.\n")
        return int(self.expect(r"status (\d+)\.")[1])


@pytest.fixture
def terminal(site):
    opened = Terminal(site)
    yield opened
    os.close(opened.fd)


def test_interactive_python_with_ctrl_c_and_ctrl_z(terminal):
    terminal.type(f"{LEAKBRAKE} run {sys.executable} -q\n")
    terminal.expect(">>> ")
    terminal.type("import time; print('nap' * 2); time.sleep(1000)\n")
    terminal.expect("napnap")
    terminal.type("\x03")
    terminal.expect(r"KeyboardInterrupt\s+>>> ")
    terminal.type("\x1a")
    terminal.expect(r"Stopped[\s\S]*prompt> ")
    terminal.type("fg\n")
    terminal.expect(" -q")
    terminal.type("print(6 * 7); exit(5)\n")
    terminal.expect("42")
    assert terminal.status() == 5


def test_a_throttle_keeps_the_terminal_and_ctrl_z_still_works(site, terminal):
    job, pid = terminal.run(f"--limit 300M --on-limit pause {HOG} -b 230 -r 40")
    terminal.expect("throttled")
    until(lambda: state(pid) == "T")
    terminal.type("\x1a")
    terminal.expect(r"Stopped[\s\S]*prompt> ")
    terminal.type("fg\n")
    site.wait_for(job, lambda view: view["state"] == "paused")
    terminal.type("\x03")
    assert terminal.status() == 130
    assert not alive(pid)


def test_a_held_job_is_not_hung_up_when_run_and_the_shell_die(site, terminal):
    job, pid = terminal.run(f"{HOG} & disown; echo run $!. >run")
    site.ok("pause", job)
    until(lambda: state(pid) == "T")
    run = int(re.search(r"\d+", (site.directory / "run").read_text())[0])
    os.kill(run, signal.SIGKILL)
    terminal.shell.kill()
    terminal.shell.finish()
    until(lambda: not alive(run))
    site.ok("resume", job)
    until(lambda: state(pid) == "S" or not alive(pid))
    assert alive(pid)


def test_a_shells_own_child_is_not_throttled_and_show_says_so(site, terminal):
    terminal.type(f"{HOG} -b 50 -r 60 -w go\n")
    job = site.ok("watch", "--limit", "200M", terminal.expect(r"ready (\d+)\s")[1]).strip()
    assert "not throttled: its shell would take the terminal back" in site.ok("show", job)
    (site.directory / "go").touch()
    assert terminal.status() == 128 + signal.SIGTERM
    assert "throttle" not in kinds(site.show(job))
