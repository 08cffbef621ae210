"""Keras on JAX with a PyDataset, and no PyTorch. By hand, the resized pictures are kept."""

import os

import common
import numpy as np
from PIL import Image

os.environ["KERAS_BACKEND"] = "jax"
paths = common.photos(256)
import keras  # noqa: E402


def load(path):
    return np.asarray(Image.open(path).convert("RGB").resize((96, 96)))


class Photos(keras.utils.PyDataset):
    def __init__(self, items, **options):
        super().__init__(**options)
        self.items = items

    def __len__(self):
        return len(self.items) // 16

    def __getitem__(self, index):
        items = self.items[16 * index : 16 * (index + 1)]
        images = items if common.BY_HAND else [load(path) for path in items]
        return np.stack(images).astype(np.float32) / 255, np.arange(16) % 4


keras.utils.set_random_seed(0)
layers = keras.layers
model = keras.Sequential(
    [layers.Conv2D(8, 4, 4), layers.GlobalAveragePooling2D(), layers.Dense(4, "softmax")]
)
model.compile("adam", "sparse_categorical_crossentropy")
data = Photos(common.in_parallel(load, paths) if common.BY_HAND else paths)
model.fit(data, epochs=common.EPOCHS, verbose=0)
common.print_weights(model.get_weights())
