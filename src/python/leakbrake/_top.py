"""The answers of %leakbrake top and %leakbrake why, with cells in the place of IPython's made-up files."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from typing import Any

from ._panel import places_of, size

MAX_SITES = 12
_WITHOUT_LINE = {"freed_heap": "freed, but kept by malloc", "shared_memory": "shared memory"}


def _describe_site(site: dict[str, Any], name_place: Callable[[str], str]) -> str:
    if not site["locations"]:
        if site.get("function"):
            return str(site["function"])
        return _WITHOUT_LINE.get(site["kind"]) or f"in {site['library'] or 'Python'}, outside your code"
    file, line = site["locations"][0]["file"], site["locations"][0]["line"]
    holder = f"   (held by {site['holder']})" if site["holder"] else ""
    return f"{name_place(file)}, line {line}:  {linecache.getline(file, line).strip()[:100]}{holder}"


def describe(top: dict[str, Any], name_place: Callable[[str], str]) -> str:
    shown, rest = top["sites"][:MAX_SITES], top["sites"][MAX_SITES:]
    rows = [(site["bytes"], _describe_site(site, name_place)) for site in shown]
    rows += [(sum(site["bytes"] for site in rest), f"{len(rest)} smaller sites")] if rest else []
    rows.append((top["unattributed_bytes"], "not attributed"))
    lines = [f"This kernel {'holds' if top['at'] == 'now' else 'had a peak of'} {size(top['total_bytes'])}:"]
    lines += [f"{size(amount):>11}  {text}" for amount, text in rows]
    if top["holders"]:
        lines += ["Its largest variables:", *(f"{size(each['bytes']):>11}  {each['name']}" for each in top["holders"])]
    if any(each["name"].startswith("`Out[") for each in top["holders"]):
        lines.append("IPython keeps each cell's result in Out. `%reset -f out` frees them all.")
    return "\n".join(lines)


def describe_cause(cause: dict[str, Any], name_place: Callable[[str], str]) -> str:
    return "\n".join([*places_of(cause, name_place), cause["summary"], cause["advice"]])
