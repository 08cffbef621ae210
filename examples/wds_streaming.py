r"""WebDataset, streaming tar shards of JPEGs with a .cls label each.

    feedtune tune examples/wds_streaming.py:make_loader \
        --param 'shards=https://host/train-{000..063}.tar' --batch-size 32

buffer_size is the shuffle buffer. `shards` may also be local paths.
"""

from __future__ import annotations

from typing import Any

import numpy
import webdataset
from PIL import Image
from torch.utils.data import DataLoader


def to_pixels(image: Image.Image) -> Any:
    return numpy.array(image.resize((224, 224), Image.Resampling.NEAREST))


def make_loader(
    shards: str,
    num_workers: int = 0,
    prefetch_factor: int | None = None,
    batch_size: int = 32,
    buffer_size: int = 1000,
    seed: int = 0,
) -> DataLoader[Any]:
    dataset = (
        webdataset.WebDataset(
            shards, shardshuffle=100, seed=seed, nodesplitter=webdataset.split_by_node
        )
        .shuffle(buffer_size, seed=seed)
        .decode("pil")
        .to_tuple("jpg", "cls")
        .map_tuple(to_pixels, int)
    )
    return DataLoader(dataset, batch_size, num_workers=num_workers, prefetch_factor=prefetch_factor)
