"""leakbrake run --limit 16G --checkpoint-signal USR1 --restart 10 -- python with_keras.py"""

import os
import signal

import keras
import numpy as np

CHECKPOINT = "checkpoint.keras"
STEPS = 2000


class SaveOnSignal(keras.callbacks.Callback):
    asked = False

    def on_train_begin(self, logs: object = None) -> None:
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "asked", True))

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        if self.asked:
            self.asked = False
            self.model.save("new-" + CHECKPOINT)
            os.replace("new-" + CHECKPOINT, CHECKPOINT)


if os.path.exists(CHECKPOINT):
    model = keras.models.load_model(CHECKPOINT)
else:
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
done = int(model.optimizer.iterations)
print("starting after step", done, flush=True)

x = np.random.default_rng().random((32 * (STEPS - done), 64), dtype="float32")
model.fit(x, x[:, :1], batch_size=32, verbose=0, callbacks=[SaveOnSignal()])
print("finished step", int(model.optimizer.iterations))
