"""What an inquiry costs the job: it pauses often, and counts the memory that it takes."""

from __future__ import annotations

import os
import resource

from . import Link, collector, monotonic, native, sleep

PAUSE_S = 0.002
REPORT_STEP = 256 << 10
SIGN_OF_LIFE_S = 2.0


class Interrupted(BaseException):
    """The job is about to fork or exit, and waits for our thread to leave."""


def faulted_bytes() -> int:
    """This thread's page faults. They include the pages that a changed reference count copies after a fork."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt * resource.getpagesize()


class Account:
    """Tells the daemon what the probe has taken, so that it is not held against the job, and that it is at work."""

    current: Account | None = None
    taken = told = 0

    def __init__(self, link: Link) -> None:
        self.link, self.mark, self.heard = link, faulted_bytes(), monotonic()

    def __enter__(self) -> None:
        Account.current = self

    def __exit__(self, *_: object) -> None:
        Account.current = None
        self.report()

    def report(self) -> None:
        before, self.mark = self.mark, faulted_bytes()
        Account.taken += self.mark - before
        if Account.taken - Account.told >= REPORT_STEP:
            Account.told = Account.taken
            self.link.send(f'{{"version": 1, "own_bytes": {Account.taken}}}')
        if monotonic() - self.heard >= SIGN_OF_LIFE_S:
            self.heard = monotonic()
            self.link.send('{"version": 1, "searching": true}')


def _forget() -> None:
    Account.current, Account.taken, Account.told = None, 0, 0


os.register_at_fork(after_in_child=_forget)


def pause(seconds: float = PAUSE_S) -> None:
    if native and native["is_stopping"]():
        raise Interrupted
    if Account.current:
        Account.current.report()
    collector.release()
    sleep(seconds)
    collector.hold()
