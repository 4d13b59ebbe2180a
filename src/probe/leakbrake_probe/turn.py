"""What the probe's thread does each time that it wakes: it reports, and answers a question if there is one."""

from __future__ import annotations

import os
import sys

from . import FRAMEWORKS, REPORT_EVERY_S, Link, counters, imports, process, steps

_greeted: Link | None = None


def _greet(link: Link, no_recorder: str) -> None:
    global _greeted
    if no_recorder:
        link.send(f'{{"version": 1, "no_recorder": "{no_recorder}"}}')
    if os.environ.get("LEAKBRAKE_EXPLAIN_PEAK"):
        link.send('{"version": 1, "explain_peak": true}')
    if effort := sys.modules.get(f"{__package__}.effort"):
        effort.Account.told = 0
        effort.Account(link).report()
    _greeted = link


def _answer(link: Link, question: str) -> None:
    if shadow := imports.shadowed_module():
        note = f"the probe cannot look: the job has its own module named {os.path.basename(shadow)}"
        link.send(f'{{"version": 1, "cause": null, "holders": [], "notes": ["{note}"]}}')
        return
    link.send('{"version": 1, "searching": true}')
    with imports.lock:
        from . import effort
    account = effort.Account(link)
    with account:
        with imports.lock:
            imports.load_large_modules(account.report)
            from .answers import answer
        text = answer(question, link)
    link.send(text)


def take(link: Link, question: str, no_recorder: str) -> float:
    if link is not _greeted:
        _greet(link, no_recorder)
    steps.report(link)
    process.report(link)
    if any(steps.loaded(name) for name in FRAMEWORKS):
        counters.report(link)
    if question:
        _answer(link, question)
    return REPORT_EVERY_S
