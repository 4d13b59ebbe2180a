"""For Hugging Face's Trainer: `leakbrake.huggingface.add_callback(trainer)`."""

from __future__ import annotations

from typing import Any

import torch
from transformers import Trainer, TrainerCallback

from ._trainer import Requests


class Callback(TrainerCallback):
    """Adds the job's figures to each log, and has the Trainer save when leakbrake asks for a checkpoint."""

    def __init__(self) -> None:
        self._requests = Requests()

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._requests.start()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        logs.update(self._requests.metrics())

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_asked = self._requests.is_asked
        if args.world_size > 1 and torch.distributed.is_initialized():  # all ranks must save in the same step
            votes = torch.tensor(int(is_asked), device=args.device)
            torch.distributed.all_reduce(votes)
            is_asked = bool(votes)
        control.should_save = control.should_save or is_asked

    def on_save(self, *_: Any, **__: Any) -> None:
        self._requests.saved()


def add_callback(trainer: Trainer) -> None:
    """Puts it first, since the Trainer calls its own loggers before any callback that it was given."""
    trainer.callback_handler.callbacks.insert(0, Callback())
