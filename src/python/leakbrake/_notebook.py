"""The IPython extension: each cell is judged by itself, and what happens is shown below it."""

from __future__ import annotations

import contextlib
import os
import shlex
import threading
import time
from typing import Any

from . import _job, _link, _panel, _top

# A cell must not wait for a daemon that has hung.
CELL_PATIENCE_S = 2
RETRY_S = 2
SHOWN = {"leak", "runaway", "escalate", "resolved", "cause", "interrupt", "pause", "terminate", "alert", "warning"}
SHOWN |= {"allocation_failed", "worker_died", "kernel_kill"}

_session: Session | None = None
_flags_given: list[str] = []  # so that %reload_ext keeps the limit


class Session:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        # No signal's handler could save a notebook, and the interrupt has to be quick to matter.
        options = {"name": f"notebook-{os.getpid()}", "on_limit": "interrupt", "grace": "10s"}
        self.job = _job.register(options, tells=False)
        if _flags_given:
            _link.command("set", *_flags_given, str(self.job.id))
        self.lock = threading.Lock()
        self.cells: dict[str, int] = {}
        self.is_in_cell = False
        self.first_event, self.last_event, self.start_s = 0, 0, 0.0
        self.handle: Any = None
        threading.Thread(target=self.follow, name="leakbrake", daemon=True).start()

    def segment(self) -> dict[str, Any] | None:
        try:
            view: dict[str, Any] = self.job.request("POST", "/segment", patience_s=CELL_PATIENCE_S)
        except _link.Error:
            return None
        return view

    def before_cell(self, *_: object) -> None:
        view = self.segment()
        with self.lock:
            self.handle, self.is_in_cell = None, True
            if view:
                self.start_s = view["elapsed_s"]
                self.first_event = self.last_event  # what happened between cells is shown with this one

    def after_cell(self, result: Any = None) -> None:
        with contextlib.suppress(_link.Error):
            self.show(self.job.request("GET", patience_s=CELL_PATIENCE_S), getattr(result, "error_in_exec", None))
        self.is_in_cell = False
        self.segment()

    def name_place(self, path: str) -> str:
        """IPython compiles each cell under a made-up file name."""
        number = getattr(self.shell.compile, "_filename_map", {}).get(path)
        if number is None and os.path.basename(os.path.dirname(path)).startswith("ipykernel_"):
            return "An earlier cell"
        return f"Cell In[{number}]" if number is not None else path

    def show(self, view: dict[str, Any], error: BaseException | None = None) -> None:
        from IPython.display import display

        with self.lock:
            events = [
                event for event in view["events"] if event["number"] > self.first_event and event["kind"] in SHOWN
            ]
            if not events or not self.is_in_cell or (events[-1]["number"] <= self.last_event and not error):
                return
            self.last_event = events[-1]["number"]
            series = self.job.request("GET", f"/series?points=120&from_s={self.start_s}", patience_s=CELL_PATIENCE_S)
            cause = next((event["cause"] for event in reversed(events) if event["kind"] == "cause"), None)
            if not cause and isinstance(error, KeyboardInterrupt):
                cause = _panel.cause_from_interrupt(error, lambda path: self.name_place(path) != path)
            bundle = _panel.render(view, events, cause, series, self.name_place)
            if self.handle:
                self.handle.update(bundle, raw=True)
            else:
                self.handle = display(bundle, raw=True, display_id=True)

    def follow(self) -> None:
        revision = 0
        while self.job.id:
            try:
                view = self.job.request("GET", f"?after={revision}")
                revision = view["revision"]
                self.show(view)
            except Exception:  # whatever goes wrong here, the notebook must not hear of it
                time.sleep(RETRY_S)
                if self.job.id:
                    with contextlib.suppress(Exception):
                        _link.command("env")  # it starts a private daemon that has died

    def answer(self, command: str, *flags: str) -> str:
        if flags and (command == "why" or flags[-1].removeprefix("--at=") not in ("now", "peak")):
            raise ValueError("write %leakbrake why, %leakbrake top, or %leakbrake top --at peak")
        view = _link.command("why", str(self.job.id)) if command == "why" else {}
        has_cause = view.get("cause") and not view["cause"]["is_past"]
        found = _top.describe_cause(view["cause"], self.name_place) if has_cause else ""
        if found and (view["cause"]["holder"] or view["verdict"] not in ("starting", "steady")):
            return found
        top = _top.describe(_link.command("top", *flags, str(self.job.id)), self.name_place)
        return f"{found or 'Nothing in this kernel is growing now.'}\n{top}" if view else top

    def magic(self, line: str) -> None:
        """%leakbrake [OPTIONS]: change the kernel's options, as with --limit 8G, and show where it stands.

        %leakbrake top [--at peak]: show what holds its memory.
        %leakbrake why: look into what grows.
        """
        from IPython.core.error import UsageError

        try:
            flags = shlex.split(line, comments=True)
            if flags[:1] in (["top"], ["why"]):
                print(self.answer(*flags))
                return
            if {"-h", "--help"} & set(flags):
                print("Usage: %leakbrake top [--at peak]\n       %leakbrake why")
                print(_link.usage("set").replace("leakbrake set", "%leakbrake").replace(" JOB", ""))
                return
            view = _link.command("set", *flags, str(self.job.id)) if flags else self.job.show()
            _flags_given.extend(flags)
        except (ValueError, _link.Error) as error:
            raise UsageError(str(error)) from None
        limit = f"its limit is {_panel.size(view['limit_bytes'])}" if view["limit_bytes"] else "it has no limit"
        print(f"leakbrake: this kernel ({view['id']}) holds {_panel.size(view['mem_bytes'])}; {limit}")


def load(shell: Any) -> None:
    global _session
    _session = Session(shell)
    shell.events.register("pre_run_cell", _session.before_cell)
    shell.events.register("post_run_cell", _session.after_cell)
    shell.register_magic_function(_session.magic, "line", "leakbrake")


def unload(shell: Any) -> None:
    global _session
    if _session:
        shell.events.unregister("pre_run_cell", _session.before_cell)
        shell.events.unregister("post_run_cell", _session.after_cell)
        with contextlib.suppress(_link.Error):
            _session.job.forget()
    _session = None
