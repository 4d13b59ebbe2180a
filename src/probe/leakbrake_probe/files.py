"""Reads files from the probe's thread.

Python's own open() gives up the GIL while it has the lowest free descriptor. A job that closes its standard input and
counts on getting that number again would then get another, and we would close the file that it puts there.
"""

from __future__ import annotations

import os

from . import native


def read(path: str, max_bytes: int) -> bytes:
    if native:
        return bytes(native["read_file"](os.fsencode(path), max_bytes))
    with open(path, "rb") as file:
        return file.read(max_bytes)
