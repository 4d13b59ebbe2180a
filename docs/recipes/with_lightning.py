"""leakbrake run --limit 16G --restart 10 -- python with_lightning.py"""

import leakbrake.lightning
import lightning
import torch

STEPS = 2000


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(64, 1)

    def on_train_start(self) -> None:
        print("starting after step", self.global_step, flush=True)

    def training_step(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.layer(x), x[:, :1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


guard = leakbrake.lightning.Callback("checkpoint.ckpt")
trainer = lightning.Trainer(max_steps=STEPS, callbacks=[guard], enable_checkpointing=False, enable_progress_bar=False)
batches = torch.utils.data.DataLoader(torch.randn(3200, 64), batch_size=32)
trainer.fit(Model(), batches, ckpt_path=guard.checkpoint)
print("finished step", trainer.global_step)
