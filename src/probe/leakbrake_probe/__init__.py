"""The part of leakbrake that runs inside a job: one idle thread that answers the daemon.

This module is imported by every Python that a job starts, so it imports only what is built in. The rest is loaded
when it is first needed.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import os
import sys
from time import sleep

REPORT_EVERY_S = 0.5
RECONNECT_S = 2.0
_NEEDED = """ast collections contextlib copy copyreg ctypes dataclasses dis enum functools heapq importlib inspect json
    keyword linecache math opcode operator re reprlib struct token tokenize types typing warnings weakref"""

_link: Link | None = None
# A fork in the middle of one of our imports would leave the child with half a module, perhaps one that it needs.
_importing = _thread.allocate_lock()
FORK_PATIENCE_S = 2.0
FRAMEWORKS = ("jax", "tensorflow", "torch")
# Frameworks that came with a fork. Their devices are the parent's, and their threads are gone.
inherited: set[str] = set()
inherited_term_handlers: list[object] = []
# Of files that the job has made in /dev/shm, until the daemon has been told.
shm_inodes: list[int] = []
MAX_SHM_INODES = 65536


class Link:
    """The connection to the daemon. docs/causes.md has the messages."""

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
        self.checked().send(message.encode(), _socket.MSG_NOSIGNAL)

    def receive(self, seconds: float) -> bytes | None:
        self.checked().settimeout(seconds)
        try:
            message = self.socket.recv(256)
        except _socket.timeout:
            return None
        if not message:
            raise OSError("the daemon is gone")
        return message

    def close(self) -> None:
        if self.is_ours():
            self.socket.close()
        else:
            self.socket.detach()


class _Prefix(str):
    """Stands in for a compiled pattern in a filter of warnings."""

    def match(self, text: str) -> bool:
        return text.startswith(self)


def silence(message: str = "", module: str = "") -> None:
    """Not through filterwarnings(), which would make the job show its old warnings again."""
    import warnings

    entry: object = ("ignore", _Prefix(message), Warning, _Prefix(module), 0)
    if entry not in warnings.filters:
        warnings.filters.insert(0, entry)  # type: ignore[attr-defined]


def _shadowed_module() -> str | None:
    """A file of the user's that importing the rest of the probe would run in the place of the standard library's."""
    library = os.path.dirname(os.__file__)
    earlier = sys.path[: sys.path.index(library)] if library in sys.path else []
    paths = (os.path.join(entry, name) for entry in earlier for name in _NEEDED.split() if name not in sys.modules)
    return next((path for path in paths if os.path.exists(path + ".py") or os.path.exists(path + "/__init__.py")), None)


def _converse(link: Link) -> None:
    try:
        link.socket.bind(f"\0leakbrake-probe-{os.getpid()}")  # under gVisor, nothing else tells the daemon who we are
    except OSError:
        pass
    link.socket.connect(os.environ["LEAKBRAKE_PROBE_SOCKET"])
    if os.environ.get("LEAKBRAKE_EXPLAIN_PEAK") and not _shadowed_module():
        with _importing:
            from .peak import PeakWatch

        peak, wait_s = PeakWatch(), 0.01
    else:
        peak, wait_s = None, REPORT_EVERY_S
    while True:
        question = link.receive(wait_s)
        if question and (shadow := _shadowed_module()):
            note = f"the probe cannot look: the job has its own module named {os.path.basename(shadow)}"
            link.send(f'{{"version": 1, "cause": null, "notes": ["{note}"]}}')
            continue
        with _importing:
            from . import process, steps

            has_framework = any(steps.loaded(name) for name in FRAMEWORKS)
            if has_framework:
                from . import counters
            if question:
                from .inquiry import answer
        steps.report(link)
        process.report(link)
        if has_framework:
            counters.report(link)
        if question:
            link.send(answer(question.decode(), link))
        elif peak:
            peak.look(link)


def _serve() -> None:
    global _link
    while True:
        try:
            _link = Link()
            _converse(_link)
        except BaseException:  # whatever goes wrong here, the job must not hear of it
            if _link:
                _link.close()
        sleep(RECONNECT_S)


def _before_fork() -> None:
    if _importing.acquire(timeout=FORK_PATIENCE_S):
        _importing.release()
    # Python warns of a fork with threads. It should not do so for ours alone.
    try:
        if sys.version_info >= (3, 12) and len(os.listdir("/proc/self/task")) == 2:
            silence(message=f"This process (pid={os.getpid()}) is multi-threaded")
    except Exception:
        pass


def _start_thread() -> None:
    global _importing
    _importing = _thread.allocate_lock()
    inherited.update(name for name in FRAMEWORKS if name in sys.modules)
    inherited_term_handlers[:] = [_signal.getsignal(_signal.SIGTERM)]
    # The job's signals are for the job's threads, so ours is born with all of them blocked.
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        if _link:  # the parent's, after a fork
            _link.close()
        _thread.start_new_thread(_serve, ())
    except Exception:
        pass
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _hook_shm_open() -> None:
    """multiprocessing's SharedMemory makes its files through this, and may close them within a millisecond."""
    try:
        import _posixshmem  # type: ignore[import-not-found,unused-ignore]
    except ImportError:
        return
    original = _posixshmem.shm_open

    def shm_open(path: str, flags: int, mode: int = 0o777) -> int:
        fd: int = original(path, flags, mode)
        if flags & os.O_CREAT and flags & os.O_EXCL and len(shm_inodes) < MAX_SHM_INODES:
            shm_inodes.append(os.fstat(fd).st_ino)
        return fd

    _posixshmem.shm_open = shm_open


def start() -> None:
    _hook_shm_open()
    os.register_at_fork(before=_before_fork, after_in_child=_start_thread)
    _start_thread()
