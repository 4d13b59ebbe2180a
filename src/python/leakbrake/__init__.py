"""leakbrake from inside a script or a notebook.

    import leakbrake
    leakbrake.watch(limit="8G", on_checkpoint=save)
    for batch in batches:
        ...
        leakbrake.step()

In a notebook: %load_ext leakbrake
"""

from __future__ import annotations

from typing import Any

from ._job import Job, current, step, watch
from ._link import Error

__all__ = ["Error", "Job", "current", "step", "watch"]


def load_ipython_extension(shell: Any) -> None:
    from . import _notebook

    _notebook.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from . import _notebook

    _notebook.unload(shell)
