"""What a notebook shows of an alert: its events, the cause and a small chart, as HTML and as text."""

from __future__ import annotations

import base64
import csv
import linecache
import traceback
from collections.abc import Callable
from html import escape
from typing import Any

WIDTH, HEIGHT, MARGIN = 420, 110, 18
# It must do on light and dark pages alike.
INK, LINE, LIMIT = "#888", "#3b82c4", "#d9534f"


def size(count: float | None) -> str:
    if count is None:
        return "an unknown amount"
    return f"{count / 2**30:.3g} GiB" if count >= 1000 * 2**20 else f"{count / 2**20:.3g} MiB"


def cause_from_interrupt(error: BaseException, is_cell: Callable[[str], bool]) -> dict[str, Any] | None:
    """For a cell that was too quick for the probe."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_cell(frame.filename)]
    if not frames:
        return None
    return {
        "summary": "This line was running when the cell was interrupted.",
        "advice": "",
        "locations": [{"file": frames[-1].filename, "line": frames[-1].lineno}],
        "sources": [{"first_line": frames[-1].lineno, "lines": [frames[-1].line or ""]}],
    }


def places_of(cause: dict[str, Any], name_place: Callable[[str], str]) -> list[str]:
    places = []
    for location, source in zip(cause["locations"], cause["sources"]):
        text = "".join(source["lines"][location["line"] - source["first_line"] :][:1]).strip()
        text = text or linecache.getline(location["file"], location["line"]).strip()
        places.append(f"{name_place(location['file'])}, line {location['line']}:  {text}")
    return places


def _chart(view: dict[str, Any], device: str | None, series: str) -> str:
    """As an image, since notebooks strip inline SVG from output that they do not trust."""
    column = f"gpu_{device}_kb" if device else "mem_kb"
    points = [
        (float(row["t"]), 1024 * float(row[column])) for row in csv.DictReader(series.splitlines()) if row.get(column)
    ]
    resource = next((r for r in view["resources"] if r["device"] == device), None)
    if len(points) < 2 or not resource:
        return ""
    start, span = points[0][0], max(points[-1][0] - points[0][0], 0.01)
    peak, limit = max(value for _, value in points), resource["limit"]
    limit = limit if limit and limit < 3 * peak else None
    top = max(peak, limit or 0, 1)

    def y(value: float) -> float:
        return MARGIN + (HEIGHT - 2 * MARGIN) * (1 - value / top)

    path = " ".join(f"{WIDTH * (t - start) / span:.1f},{y(value):.1f}" for t, value in points)
    title = f"GPU {device}" if device else "Memory"
    caption = f"{title} over {span:.0f} s of this cell: {size(points[0][1])} to {size(peak)}"
    parts = [f'<polyline points="{path}" fill="none" stroke="{LINE}" stroke-width="2"/>']
    parts.append(
        f'<path d="M0 {y(0)}H{WIDTH}" stroke="{INK}"/><text y="{HEIGHT - 4}" fill="{INK}">{escape(caption)}</text>'
    )
    if limit:
        parts.append(f'<path d="M0 {y(limit):.1f}H{WIDTH}" stroke="{LIMIT}" stroke-dasharray="5 4"/>')
        parts.append(f'<text y="{y(limit) - 5:.1f}" fill="{LIMIT}">limit {size(limit)}</text>')
    frame = (
        f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" font-family="sans-serif" font-size="12"'
    )
    image = base64.b64encode(f"<svg {frame}>{''.join(parts)}</svg>".encode()).decode()
    return f'<img alt="{escape(caption)}" src="data:image/svg+xml;base64,{image}">'


def render(
    view: dict[str, Any],
    events: list[dict[str, Any]],
    cause: dict[str, Any] | None,
    series: str,
    name_place: Callable[[str], str],
) -> dict[str, str]:
    said = [f"This kernel {event['message']}." for event in events if event["kind"] != "cause"]
    places = places_of(cause, name_place) if cause else []
    notes = [text for text in (cause["summary"], cause["advice"]) if text] if cause else []
    if any(event["kind"] == "interrupt" for event in events):
        notes.append(
            "Your variables are kept. Free what you do not need with `del`, or raise the limit: %leakbrake --limit SIZE"
        )
    device = next((event["device"] for event in reversed(events) if event.get("device")), None)
    html = "".join(f"<div>{escape(text)}</div>" for text in said)
    html += "".join(f'<pre style="margin:.5em 0">{escape(text)}</pre>' for text in places)
    html += "".join(f"<div>{escape(text)}</div>" for text in notes) + _chart(view, device, series)
    return {
        "text/html": f'<div style="border-left:4px solid {LIMIT};padding:.3em .8em"><b>leakbrake</b>{html}</div>',
        "text/plain": "\n".join(f"leakbrake: {text}" for text in said + places + notes),
    }
