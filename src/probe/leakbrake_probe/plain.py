"""The probe's thread and socket in plain Python, for where recorder.so cannot be loaded."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys
from _thread import start_new_thread

from . import REPORT_EVERY_S, Link, collector, no_recorder, silence, sleep, turn

RECONNECT_S = 2.0

_link: SocketLink | None = None


class SocketLink(Link):
    def __init__(self) -> None:
        self.socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self.inode = os.fstat(self.socket.fileno()).st_ino

    def is_ours(self) -> bool:
        """A job that closes all descriptors may since have opened a file under our number."""
        try:
            return os.fstat(self.socket.fileno()).st_ino == self.inode
        except OSError:
            return False

    def checked(self) -> _socket.socket:
        if not self.is_ours():
            raise OSError("the job closed our socket")
        return self.socket

    def send(self, message: str) -> None:
        self.checked().send(message.encode(errors="replace"), _socket.MSG_NOSIGNAL)

    def receive(self, seconds: float) -> str:
        self.checked().settimeout(seconds)
        try:
            message = self.socket.recv(256)
        except _socket.timeout:
            return ""
        if not message:
            raise OSError("the daemon is gone")
        return message.decode()

    def close(self) -> None:
        if self.is_ours():
            self.socket.close()
        else:
            self.socket.detach()


def _converse(link: SocketLink) -> None:
    try:
        link.socket.bind(f"\0leakbrake-probe-{os.getpid()}")  # under gVisor, nothing else tells the daemon who we are
    except OSError:
        pass
    link.socket.connect(os.environ["LEAKBRAKE_PROBE_SOCKET"])
    wait_s = REPORT_EVERY_S / 4
    while True:
        question = link.receive(wait_s)
        collector.hold()
        try:
            wait_s = turn.take(link, question, no_recorder)
        finally:
            collector.release()


def _run() -> None:
    global _link
    while True:
        try:
            _link = SocketLink()
            _converse(_link)
        except BaseException:  # whatever goes wrong here, the job must not hear of it
            if _link:
                _link.close()
        sleep(RECONNECT_S)


def _before_fork() -> None:
    """Python warns of a fork with threads. It should not do so for ours alone."""
    try:
        if sys.version_info >= (3, 12) and len(os.listdir("/proc/self/task")) == 2:
            silence(message=f"This process (pid={os.getpid()}) is multi-threaded")
    except Exception:
        pass


def _start_thread() -> None:
    # The job's signals are for the job's threads, so ours is born with all of them blocked.
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        if _link:  # the parent's, after a fork
            _link.close()
        start_new_thread(_run, ())
    except Exception:
        pass
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def start() -> None:
    os.register_at_fork(before=_before_fork, after_in_child=_start_thread)
    _start_thread()
