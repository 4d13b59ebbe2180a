"""For Keras: `model.fit(..., callbacks=[leakbrake.keras.Callback(), ...])`, before the callbacks that log."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import keras

from ._trainer import Requests


class Callback(keras.callbacks.Callback):
    """Adds the job's figures to each epoch's logs, and saves the model to `path` when leakbrake asks for that."""

    def __init__(self, path: str | os.PathLike[str] = "leakbrake.keras") -> None:
        super().__init__()
        self.path = Path(path)
        if self.path.suffix != ".keras":
            raise ValueError(f"Keras saves a model only under a name that ends in .keras, and not as {self.path}")
        self._requests = Requests()

    @property
    def checkpoint(self) -> Path | None:
        """For `keras.models.load_model`: None until there is one."""
        return self.path if self.path.exists() else None

    def on_train_begin(self, logs: Any = None) -> None:
        self._requests.start()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._requests.is_asked:
            draft = self.path.with_name(f"new-{self.path.name}")  # a kill in the middle leaves the last good one
            self.model.save(draft)
            draft.replace(self.path)
            self._requests.saved()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None:
            logs.update(self._requests.metrics())
