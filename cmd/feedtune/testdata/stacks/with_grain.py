"""Grain in a JAX loop, and no PyTorch. By hand, the resized pictures are kept."""

import common
import numpy as np
from PIL import Image

paths = common.photos(384)
import grain  # noqa: E402
import jax  # noqa: E402


def load(path):
    return np.asarray(Image.open(path).convert("RGB").resize((96, 96)))


@jax.jit
def step(weights, images):
    def loss(weights):
        return ((images.mean((1, 2)) / 255 @ weights - 1) ** 2).mean()

    return weights - 0.1 * jax.grad(loss)(weights)


if common.BY_HAND:
    data = grain.MapDataset.source(common.in_parallel(load, paths))
else:
    data = grain.MapDataset.source(paths).map(load)
batches = iter(data.shuffle(0).repeat(common.EPOCHS).to_iter_dataset().batch(16))
weights = jax.numpy.zeros((3, 4))
for images in batches:
    weights = step(weights, images)
    batches.get_state()
common.print_weights([weights])
