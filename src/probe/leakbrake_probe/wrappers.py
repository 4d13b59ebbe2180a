"""The job's functions that the probe has wrapped, so that they can be put back when an attach ends."""

from __future__ import annotations

_all: list[tuple[object, str, object, object]] = []


def put(owner: object, name: str, wrapper: object) -> None:
    _all.append((owner, name, getattr(owner, name), wrapper))
    setattr(owner, name, wrapper)


def switch(is_on: bool) -> None:
    """One that the job has wrapped again meanwhile stays as it is."""
    for owner, name, original, wrapper in _all:
        if getattr(owner, name, None) is (original if is_on else wrapper):
            setattr(owner, name, wrapper if is_on else original)
