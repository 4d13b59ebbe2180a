"""leakbrake run --limit 16G --checkpoint-signal USR1 --restart 10 -- python with_lightning.py"""

import os
import signal

import lightning
import torch

CHECKPOINT = "checkpoint.ckpt"
STEPS = 2000


class SaveOnSignal(lightning.Callback):
    asked = False

    def on_train_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        print("starting after step", trainer.global_step, flush=True)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "asked", True))

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: object) -> None:
        if self.asked:
            self.asked = False
            trainer.save_checkpoint(CHECKPOINT + ".new")
            os.replace(CHECKPOINT + ".new", CHECKPOINT)


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(64, 1)

    def training_step(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.layer(x), x[:, :1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(
    max_steps=STEPS, callbacks=[SaveOnSignal()], logger=False, enable_checkpointing=False, enable_progress_bar=False
)
batches = torch.utils.data.DataLoader(torch.randn(3200, 64), batch_size=32)
trainer.fit(Model(), batches, ckpt_path=CHECKPOINT if os.path.exists(CHECKPOINT) else None)
print("finished step", trainer.global_step)
