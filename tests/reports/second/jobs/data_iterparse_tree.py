"""A streaming XML parser builds the whole tree, since no element is cleared."""

import io
from xml.etree import ElementTree

from pace import tick


class Dump(io.RawIOBase):
    started = False

    def read(self, size=-1):
        start, self.started = b"" if self.started else b"<proteins>", True
        return start + b"<entry><name>p</name><sequence>%s</sequence></entry>" % (b"ACDEFGHIKL" * 80) * 20


residues = 0
for count, (_, element) in enumerate(ElementTree.iterparse(Dump())):  # LEAK
    if element.tag == "sequence":
        residues += len(element.text)
    if count % 600 == 0:
        tick(0.1)
