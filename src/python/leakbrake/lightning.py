"""For Lightning: `Trainer(callbacks=[leakbrake.lightning.Callback()])`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from ._trainer import Requests

# It comes under two names, whose classes do not mix.
if not TYPE_CHECKING and "pytorch_lightning" in sys.modules and "lightning" not in sys.modules:
    import pytorch_lightning as lightning
else:
    import lightning


class Callback(lightning.Callback):
    """Logs the job's figures, and saves to `path` when leakbrake asks for a checkpoint."""

    def __init__(self, path: str | os.PathLike[str] = "leakbrake.ckpt") -> None:
        self.path = os.fspath(path)
        self._requests = Requests()

    @property
    def checkpoint(self) -> str | None:
        """For `trainer.fit(..., ckpt_path=...)`: None until there is one."""
        return self.path if os.path.exists(self.path) else None

    def on_train_start(self, *_: Any) -> None:
        self._requests.start()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int) -> None:
        if trainer.log_every_n_steps and (index + 1) % trainer.log_every_n_steps == 0:
            for logger in trainer.loggers:
                logger.log_metrics(self._requests.metrics(), step=trainer.global_step)
        # All ranks must save in the same step.
        if trainer.strategy.reduce_boolean_decision(self._requests.is_asked, all=False):
            trainer.save_checkpoint(self.path)
            self._requests.saved()
