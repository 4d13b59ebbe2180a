"""`run --explain-peak`: follows the stacks all the time, and reports the lines that raised the peak."""

from __future__ import annotations

from . import Link, others, tf_graphs
from .answers import message
from .cause import Cause, size
from .source import Source
from .stacks import Profile


class PeakWatch:
    def __init__(self) -> None:
        self.profile = Profile()
        self.source = Source(self.profile.seen)
        self.reported = self.profile.first

    def look(self, link: Link) -> None:
        profile = self.profile
        profile.sample()
        if profile.highest < 1.05 * self.reported + (4 << 20):
            return
        self.reported = profile.highest
        lines = others.allocating_lines(profile, self.source)
        if not lines:
            return
        taken = profile.grown.most_common(1)[0][1]
        loop = self.source.loop_around(lines[0])
        summary = f"Of a peak of {size(profile.highest)}, this line took {size(taken)}"
        summary += f", in the loop at line {loop.node.lineno}." if loop else "."
        cause = Cause("peak", summary, "Work in smaller pieces there, or keep less of each.", lines)
        link.send(message(tf_graphs.inside_running_graph(taken) or cause, peak_bytes=profile.highest))
