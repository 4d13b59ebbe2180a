"""This process as a job."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
import warnings
from collections.abc import Callable
from typing import Any

from . import _link
from ._metrics import Reader

STEP_SUFFIX = ".steps"

_steps = 0
_step_socket: socket.socket | None = None
_current: Job | None = None
_enclosing: Job | None = None  # that `run`, or another process, has made


# These are served by a process that the first watch() leaves behind.
_FIRST_CALL_ONLY = ("notify", "notify_command", "checkpoint_command")
_MIN_PLAIN_LIMIT = 1 << 20
_FIRST_PATIENCE_S = 0.5


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for key, value in options.items():
        name = "--" + key.replace("_", "-")
        is_limit = key in ("limit", "gpu_limit")
        if key == "labels":
            flags += [f"--label={label}={text}" for label, text in (value or {}).items()]
        elif isinstance(value, bool):
            flags += [name] if value else ["--no-dry-run"] if key == "dry_run" else []
        elif isinstance(value, (int, float)) and is_limit:
            if not value >= _MIN_PLAIN_LIMIT:
                raise ValueError(f'{key}={value} would be that many bytes; write it like "8G" or "80%"')
            flags.append(f"{name}={value:.0f}B")
        elif value is not None or is_limit or key == "checkpoint_signal":
            flags.append(f"{name}={'none' if value is None else getattr(value, 'name', value)}")
    return flags


class Job:
    """What watch() and current() return. As a context manager, it undoes watch() at the end of the block."""

    def __init__(self, job_id: str | None, path_of_socket: str = "") -> None:
        self.id = job_id
        """None if watching could not start."""
        self._socket, self._pid = path_of_socket, os.getpid()
        self._save: Callable[[], object] | None = None
        self._handled: tuple[signal.Signals, Any] | None = None
        self._owes_checkpoint = False
        self._waits_for_step = False
        self._outer_id: str | None = None
        self._reader = Reader(self.show)
        # What the latest watch() replaced, or None if it was the first; and the same for each open block.
        self._replaced: dict[str, Any] | None = None
        self._blocks: list[dict[str, Any] | None] = []

    def request(self, method: str, suffix: str = "", body: Any = None, patience_s: float = _link.PATIENCE_S) -> Any:
        """A call to the HTTP API, under this job's path."""
        if not self.id:
            raise _link.Error("this process is not being watched")
        return _link.request(self._socket, method, f"/api/v1/jobs/{self.id}{suffix}", body, patience_s)

    def show(self) -> dict[str, Any]:
        """The job as `leakbrake show --json` prints it."""
        view: dict[str, Any] = self.request("GET")
        return view

    def metrics(self) -> dict[str, float]:
        """Its latest figures, for a tracker. It never waits, and leaves out what is not known."""
        return self._reader.read() if self.id else {}

    def set(self, **options: Any) -> None:
        """Change options, given as to watch()."""
        if refused := [key for key in _FIRST_CALL_ONLY if key in options]:
            raise ValueError(f"{refused[0]} can be given only to the first watch()")
        if not self.id:
            raise _link.Error("this process is not being watched")
        if flags := _flags(options):
            _link.command("set", *flags, self.id)

    def _options(self) -> dict[str, Any]:
        view = self.show()
        options = view["options"]
        return {
            **{key: options[key] for key in ("on_leak", "on_limit", "dry_run", "checkpoint_signal")},
            "name": view["name"],
            "limit": view["settings"].get("limit", view["limit_bytes"]),
            "gpu_limit": view["settings"].get("gpu_limit"),
            "grace": options["grace_s"],
            "checkpoint_lead": options["checkpoint_lead_s"],
        }

    def forget(self) -> None:
        """Stop the watching, and delete the job's record."""
        if self.id:
            self.request("DELETE")
        if self._handled:
            signal.signal(*self._handled)
        if self.id and os.environ.get("LEAKBRAKE_JOB") == self.id:
            del os.environ["LEAKBRAKE_JOB"]
            os.environ.update({"LEAKBRAKE_JOB": self._outer_id} if self._outer_id else {})
        self._reader.stop()
        self.id = self._handled = None

    def __enter__(self) -> Job:
        self._blocks.append(self._replaced)
        return self

    def __exit__(self, *_: object) -> None:
        replaced = self._blocks.pop()
        if os.getpid() != self._pid:  # a forked child is leaving its copy of the block
            return
        with contextlib.suppress(_link.Error):
            if replaced is None:
                self.forget()
            else:
                self.set(**replaced)

    def _on_signal(self, *_: object) -> None:
        if os.getpid() != self._pid:  # a forked worker has inherited the handler
            return
        self._owes_checkpoint = True
        if _steps == 0 and not self._waits_for_step:
            self._checkpoint()

    def _accept_checkpoints(self) -> None:
        """For a callback, which looks at _owes_checkpoint between steps."""
        self._waits_for_step = True
        if not self._handled:
            given = self.show()["options"]["checkpoint_signal"]
            number = _choose_signal(given)
            self._handled = number, signal.signal(number, self._on_signal)
            if not given:
                self.request("PATCH", "", {"checkpoint_signal": number.name})

    def _checkpoint(self) -> None:
        self._owes_checkpoint = False
        if self._save:
            self._save()
        with contextlib.suppress(_link.Error):
            self.request("POST", "/checkpointed", {"exit_code": 0, "by_handler": True})


def _choose_signal(wanted: object) -> signal.Signals:
    if threading.current_thread() is not threading.main_thread():
        raise ValueError("on_checkpoint needs a signal's handler, which only the main thread can set")
    if isinstance(wanted, int):
        return signal.Signals(wanted)
    if wanted:
        name = "SIG" + str(wanted).upper().removeprefix("SIG")
        if name not in signal.Signals.__members__:
            raise ValueError(f"checkpoint_signal: {wanted!r} is not a signal")
        return signal.Signals[name]
    for number in (signal.SIGUSR2, signal.SIGUSR1):
        if signal.getsignal(number) == signal.SIG_DFL:
            return number
    raise ValueError("SIGUSR1 and SIGUSR2 both have handlers, so on_checkpoint needs a checkpoint_signal of its own")


def register(options: dict[str, Any], tells: bool) -> Job:
    global _current
    flags = _flags(options)
    _link.check_flags("watch", flags)
    variables = _link.command("env")
    view = _link.command("watch", *flags, *(["--tell"] if tells else []), str(os.getpid()), keeps_stderr=tells)
    _link.start_probe({**variables, "LEAKBRAKE_RECORDER": "0" if view["options"].get("no_recorder") else "1"})
    os.environ["LEAKBRAKE_JOB"] = view["id"]
    _current = Job(view["id"], variables["LEAKBRAKE_STEP_SOCKET"].removesuffix(STEP_SUFFIX))
    _current._outer_id = view["parent_id"]
    _current._reader.take(view)
    return _current


def current() -> Job | None:
    """The job that this process is in, whether watch() or `leakbrake run` made it. None outside a job."""
    global _enclosing
    job = _current if _current and _current.id and _current._pid == os.getpid() else None
    job_id, steps_path = os.environ.get("LEAKBRAKE_JOB"), os.environ.get("LEAKBRAKE_STEP_SOCKET")
    if not job and job_id and steps_path:
        if not _enclosing or (_enclosing.id, _enclosing._pid) != (job_id, os.getpid()):
            _enclosing = Job(job_id, steps_path.removesuffix(STEP_SUFFIX))
            with contextlib.suppress(_link.Error):
                _enclosing._reader.take(_enclosing.request("GET", patience_s=_FIRST_PATIENCE_S))
        job = _enclosing
    if job:
        job._reader.start()
    return job


def watch(*, on_checkpoint: Callable[[], object] | None = None, **options: Any) -> Job:
    """Watch this process and its descendants. Alerts and actions are printed on standard error.

    The options are those of `leakbrake watch`, with _ for -: limit="8G", gpu_limit="50%", on_leak="pause",
    labels={"lab": "a"}. A plain number is bytes or seconds, and a wrong option is a ValueError. If watching cannot
    start, there is a warning and the script goes on. A second call changes the options of the first.

    `on_checkpoint` is called shortly before memory runs out: inside the next step() if the script calls that, and
    otherwise at once, in the main thread.
    """
    job = _current if _current and _current.id and _current._pid == os.getpid() else None
    if on_checkpoint:
        number = job._handled[0] if job and job._handled else _choose_signal(options.get("checkpoint_signal"))
        options["checkpoint_signal"] = number.name
    try:
        if job:
            earlier = job._options()
            job.set(**options)
            job._replaced = {key: earlier[key] for key in options if key in earlier}
        else:
            job = register(options, tells=True)
    except _link.Error as error:
        warnings.warn(f"leakbrake: going on unwatched, with no limit: {error}", RuntimeWarning, stacklevel=2)
        return Job(None)
    if on_checkpoint:
        job._save = on_checkpoint
        job._handled = job._handled or (number, signal.signal(number, job._on_signal))
    return job


def step(number: int | None = None) -> None:
    """Say that a training step, or step `number`, is done. It never waits, and does nothing outside a job."""
    global _steps, _step_socket
    _steps = _steps + 1 if number is None else int(number)
    if path := os.environ.get("LEAKBRAKE_STEP_SOCKET"):
        with contextlib.suppress(OSError):
            _step_socket = _step_socket or socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            _step_socket.sendto(b"1 step %d" % _steps, socket.MSG_DONTWAIT, path)
    if _current and _current._owes_checkpoint and not _current._waits_for_step:
        _current._checkpoint()
