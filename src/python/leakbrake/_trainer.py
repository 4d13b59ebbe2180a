"""What the callbacks for each framework share."""

from __future__ import annotations

import warnings

from . import _link
from ._job import Job, current


class Requests:
    """The job's figures, and its requests for a checkpoint. Outside a job there are none of either."""

    def __init__(self) -> None:
        self._job: Job | None = None

    def __reduce__(self) -> tuple[type[Requests], tuple[()]]:
        """A framework may send its callbacks to the processes that it starts."""
        return Requests, ()

    def start(self) -> None:
        self._job = current()
        try:
            if self._job:
                self._job._accept_checkpoints()
        except (_link.Error, ValueError) as error:
            warnings.warn(f"leakbrake cannot ask for checkpoints: {error}", RuntimeWarning, stacklevel=2)

    def metrics(self) -> dict[str, float]:
        return self._job.metrics() if self._job else {}

    @property
    def is_asked(self) -> bool:
        return bool(self._job and self._job._owes_checkpoint)

    def saved(self) -> None:
        if self._job and self.is_asked:
            self._job._checkpoint()
