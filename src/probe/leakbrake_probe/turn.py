"""What the probe's thread does each time that it wakes: it reports, and answers a question if there is one."""

from __future__ import annotations

import os
import sys

from . import FRAMEWORKS, REPORT_EVERY_S, Link, counters, process, steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .peak import PeakWatch

PEAK_EVERY_S = 0.01
# One at a time, each with a report of its memory, or a look in between would book them all to the job's peak.
_LARGE_IMPORTS = "collections re json ast dis tokenize inspect dataclasses typing .stacks .heap .source .containers"
_NEEDED = """array ast collections contextlib copy copyreg ctypes dataclasses dis enum functools heapq importlib inspect
    json keyword linecache math opcode operator re reprlib resource struct token tokenize types typing warnings
    weakref"""

_probe = sys.modules[__name__.partition(".")[0]]  # a fork renews its lock
_link: Link | None = None
_peak: PeakWatch | None = None


def _shadowed_module() -> str | None:
    """A file of the user's that importing the rest of the probe would run in the place of the standard library's."""
    library = os.path.dirname(os.__file__)
    earlier = sys.path[: sys.path.index(library)] if library in sys.path else []
    paths = (os.path.join(entry, name) for entry in earlier for name in _NEEDED.split() if name not in sys.modules)
    return next((path for path in paths if os.path.exists(path + ".py") or os.path.exists(path + "/__init__.py")), None)


def _greet(link: Link) -> None:
    global _link, _peak
    if _probe.no_recorder:
        link.send(f'{{"version": 1, "no_recorder": "{_probe.no_recorder}"}}')
    if os.environ.get("LEAKBRAKE_EXPLAIN_PEAK") and not _shadowed_module():
        with _probe.importing:
            from .peak import PeakWatch
        _peak = PeakWatch()
    _link = link


def _answer(link: Link, question: str) -> None:
    if shadow := _shadowed_module():
        note = f"the probe cannot look: the job has its own module named {os.path.basename(shadow)}"
        link.send(f'{{"version": 1, "cause": null, "notes": ["{note}"]}}')
        return
    link.send('{"version": 1, "searching": true}')
    with _probe.importing:
        from . import effort
    account = effort.Account(link)
    with account:
        with _probe.importing:
            for name in _LARGE_IMPORTS.split():
                __import__(name.replace(".", f"{__package__}."))
                account.report()
            from .answers import answer
        text = answer(question, link)
    link.send(text)


def take(link: Link, question: str) -> float:
    if link is not _link:
        _greet(link)
    steps.report(link)
    process.report(link)
    if any(steps.loaded(name) for name in FRAMEWORKS):
        counters.report(link)
    if question:
        _answer(link, question)
    elif _peak:
        _peak.look(link)
    return PEAK_EVERY_S if _peak else REPORT_EVERY_S
