"""leakbrake run --limit 16G --restart 10 -- python with_keras.py"""

import keras
import leakbrake.keras
import numpy as np

STEPS = 2000

guard = leakbrake.keras.Callback("checkpoint.keras")
if guard.checkpoint:
    model = keras.models.load_model(guard.checkpoint)
else:
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
done = int(model.optimizer.iterations)
print("starting after step", done, flush=True)

x = np.random.default_rng().random((32 * (STEPS - done), 64), dtype="float32")
model.fit(x, x[:, :1], batch_size=32, verbose=0, callbacks=[guard, keras.callbacks.TensorBoard("logs")])
print("finished step", int(model.optimizer.iterations))
