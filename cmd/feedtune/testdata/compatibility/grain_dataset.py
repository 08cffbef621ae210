import os

os.environ["KERAS_BACKEND"] = "jax"

import grain
import keras
from slow import EPOCHS, Pairs, saw


def log(batch):
    saw(batch[0][:, 0].astype(int))
    return batch


options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=8)
data = grain.MapDataset.source(Pairs()).shuffle(0).to_iter_dataset(options).batch(8).map(log)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, "tanh")])
model.compile("sgd", "mse")
model.fit(data, epochs=EPOCHS, verbose=0, shuffle=False)
model.save("last.keras")
