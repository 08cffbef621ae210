import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import torch
from slow import EPOCHS, Pairs, saw
from torch.utils.data import DataLoader


class Logged(keras.Sequential):
    def make_train_function(self, force=False):
        super().make_train_function(force)
        step = self.train_function
        self.train_function = lambda state, batches: step(state, map(log, batches))


def log(batch):
    saw(map(int, batch[0][:, 0].tolist()))
    return batch


torch.manual_seed(0)
model = Logged([keras.Input((4,)), keras.layers.Dense(1, "tanh")])
model.compile("sgd", "mse")
model.fit(DataLoader(Pairs(), 8, shuffle=True), epochs=EPOCHS, verbose=0, shuffle=False)
model.save("last.keras")
