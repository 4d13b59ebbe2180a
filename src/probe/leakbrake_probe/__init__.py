"""The part of leakbrake that runs inside a job: it starts the recorder, and answers the daemon.

This module is imported by every Python that a job starts, so it imports only what is built in. The rest is loaded
when it is first needed.
"""

from __future__ import annotations

import _imp
import _signal  # type: ignore[import-not-found]
import atexit
import os
import sys
from _thread import _local
from _thread import get_ident as get_ident
from time import monotonic as monotonic  # before gevent or a mock can replace them
from time import sleep as sleep

from . import collector, imports, wrappers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import turn

REPORT_EVERY_S = 0.5
FRAMEWORKS = ("jax", "tensorflow", "torch")
MAX_SHM_INODES = 65536

# The functions of recorder.so; see module.c. Empty if it could not be loaded.
native: dict[str, Any] = {}
# Why the recorder is not running, although it was asked for.
no_recorder = ""
# An attach has ended.
is_off = False
# Frameworks that came with a fork. Their devices are the parent's, and their threads are gone.
inherited: set[str] = set()
inherited_term_handlers: list[object] = []
# Of files that the job has made in /dev/shm, until the daemon has been told.
shm_inodes: list[int] = []


class Link:
    """One connection to the daemon. docs/causes.md has the messages."""

    def __init__(self, generation: int) -> None:
        self.generation = generation

    def send(self, message: str) -> None:
        if not native["send"](message.encode(errors="replace")):
            raise OSError("the daemon does not take messages")


_link = Link(0)
_told_error = False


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


def _tick(generation: int, question: bytes) -> float:
    global _link
    collector.hold()
    try:
        if _link.generation != generation:
            _link = Link(generation)
        return turn.take(_link, question.decode(), no_recorder)
    except BaseException:  # whatever goes wrong here, the job must not hear of it
        return REPORT_EVERY_S
    finally:
        collector.release()


class _ThreadEnd:
    """A child that a thread has forked ends with that thread, and runs no atexit. Ours must not keep it alive."""

    def __init__(self) -> None:
        self.thread = get_ident()

    def __del__(self) -> None:
        if self.thread == get_ident():  # not when a fork by another thread does away with this one
            native["finish"]()


_main_thread = get_ident()
_of_thread = _local()


def _note_inheritance() -> None:
    collector.release()
    if native and get_ident() != _main_thread and not hasattr(_of_thread, "end"):
        _of_thread.end = _ThreadEnd()
    inherited.update(name for name in FRAMEWORKS if name in sys.modules)
    inherited_term_handlers[:] = [_signal.getsignal(_signal.SIGTERM)]


def _note_segment(path: str, is_there: bool) -> None:
    if native:
        native["note_segment"](hash(path) & 0xFFFFFFFF, is_there)


def _hook_shared_memory() -> None:
    """multiprocessing's SharedMemory makes its files through this, and may close them within a millisecond."""
    try:
        import _posixshmem  # type: ignore[import-not-found,unused-ignore]
    except ImportError:
        return
    original_open, original_unlink = _posixshmem.shm_open, _posixshmem.shm_unlink

    def shm_open(path: str, flags: int, mode: int = 0o777) -> int:
        fd: int = original_open(path, flags, mode)
        if flags & os.O_CREAT and flags & os.O_EXCL and len(shm_inodes) < MAX_SHM_INODES:
            shm_inodes.append(os.fstat(fd).st_ino)
            _note_segment(path, True)
        return fd

    def shm_unlink(path: str) -> None:
        original_unlink(path)
        _note_segment(path, False)

    wrappers.put(_posixshmem, "shm_open", shm_open)
    wrappers.put(_posixshmem, "shm_unlink", shm_unlink)


def _hook_subprocess() -> None:
    """It uses vfork, which the recorder cannot hook."""
    module: Any = __import__("_posixsubprocess")
    original = module.fork_exec

    def fork_exec(*arguments: object) -> int:
        pid: int = original(*arguments)
        native["note_child"](pid, True)
        return pid

    wrappers.put(module, "fork_exec", fork_exec)
    if getattr(sys.modules.get("subprocess"), "_fork_exec", None) is original:
        wrappers.put(sys.modules["subprocess"], "_fork_exec", fork_exec)


def _load_library() -> str:
    """Returns what went wrong. The library makes no module, and hands over its functions in an ImportError."""
    path = os.environ.get("LEAKBRAKE_LIBRARY")
    try:
        if path:
            spec: Any = type("Spec", (), {"name": "recorder", "origin": path})
            _imp.create_dynamic(spec)
    except (ImportError, SystemError) as error:
        if type(error.args[0]) is not dict:
            return "this Python cannot load it"
        native.update(error.args[0])
    return "" if native else "recorder.so is not installed"


def _start_recorder() -> str:
    """The library checks its view of Python's frames against this one's code and line."""
    build = 100 * sys.version_info[0] + sys.version_info[1], "t" in sys.abiflags
    folders = map(os.fsencode, (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))))
    return native["record"](*build, _start_recorder.__code__, sys._getframe().f_lineno, *folders) or ""


def finish() -> None:
    """At exit. Python keeps an exception that nothing caught, so no hook is needed to see it."""
    global _told_error
    native["finish"]()
    error = getattr(sys, "last_value", None)
    if not isinstance(error, Exception) or _told_error or is_off or hasattr(sys, "ps1"):
        return
    _told_error = True
    try:
        if isinstance(error, MemoryError):  # first, since there may be no memory for more
            native["send"](b'{"version": 1, "error": {"type": "MemoryError", "lacks": "host"}}')
        if not imports.shadowed_module():
            from .errors import describe

            _link.send(describe(error))
    except BaseException:  # the job's output and status must stay as they are
        pass


def is_main_interpreter() -> bool:
    """Only there may a signal's handler be set, which for SIGKILL then fails in the kernel."""
    try:
        _signal.signal(_signal.SIGKILL, _signal.SIG_DFL)
    except (OSError, ValueError) as error:
        return isinstance(error, OSError)
    return True


def start() -> None:
    global no_recorder, turn
    from . import turn  # now, since an import in our thread would break a loop of the job's over sys.modules

    trouble = _load_library()
    if os.environ.get("LEAKBRAKE_RECORDER") == "1":
        no_recorder = trouble or _start_recorder()
        if not no_recorder:
            _hook_subprocess()
    _hook_shared_memory()
    _note_inheritance()
    os.register_at_fork(after_in_child=_note_inheritance)
    if not native:
        from . import plain

        plain.start()
        return
    resume = native["after_fork"]
    os.register_at_fork(before=native["before_fork"], after_in_parent=resume, after_in_child=resume)
    atexit.register(finish)
    native["start"](os.fsencode(os.environ["LEAKBRAKE_PROBE_SOCKET"]), _tick)
