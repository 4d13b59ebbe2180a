"""The daemon's questions, and the messages that answer them."""

from __future__ import annotations

import contextlib
import io
import json
import os

from . import Link, counters, holders
from .cause import Cause
from .inquiry import Inquiry
from .source import read_text

# A fork interrupts an inquiry, and the same question is then put again.
_open: dict[tuple[Link, str], Inquiry] = {}


def _describe_location(path: str, line: int) -> dict[str, object]:
    """With the lines around it, since the daemon opens no file of a user's."""
    first, lines = max(line - 3, 1), []
    with contextlib.suppress(Exception):
        lines = [text.rstrip()[:160] for text in io.StringIO(read_text(path)).readlines()[first - 1 : line + 2]]
    return {
        "file": path if path.startswith("<") else os.path.abspath(path),
        "line": line,
        "first_line": first,
        "lines": lines,
    }


def _message(cause: Cause | None, **more: object) -> str:
    described = cause and {
        "kind": cause.kind,
        "summary": cause.summary[:900],
        "advice": cause.advice,
        "locations": [_describe_location(*location) for location in list(dict.fromkeys(cause.locations))[:3]],
        "remaining_bytes": cause.remaining,
        "explained_share": cause.share,
        "holder": cause.holder,
        "library": cause.library,
    }
    return json.dumps({"version": 1, "cause": described, **more}, ensure_ascii=False)


def close() -> None:
    while _open:
        _open.popitem()[1].close()


def answer(question: str, link: Link) -> str:
    """The question is "1 holders", or "1 why SECONDS BYTES_PER_S LEAKED_BYTES ROOM_BYTES PLACE MEASURED"."""
    if question == "1 holders":
        with contextlib.suppress(Exception), counters.in_framework:
            return holders.message()
        return '{"version": 1, "holders": []}'
    try:
        if (link, question) not in _open:
            words = question.split(maxsplit=7)
            seconds, rate, leaked, room = map(float, words[2:6])
            measured = json.loads(words[7]) if words[7:] else {}
            close()
            _open[link, question] = Inquiry(link, seconds, rate, leaked, room, words[6:7] == ["gpu"], measured)
        inquiry = _open[link, question]
        text = _message(inquiry.run(), notes=inquiry.notes(), counters=counters.read())
    except Exception as error:
        text = _message(None, notes=[f"the probe failed: {error!r:.200}"])
    close()
    return text
