# /// script
# dependencies = ["nvidia-dali-cuda120==2.4.0"]
# [tool.feedtune]
# imports = ["nvidia.dali", "numpy"]
# modes = ["s3", "filter", "ranks"]
# least-workers = 1
# ///
"""NVIDIA DALI, with its CPU operators, on one file for each sample."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import numpy
from nvidia.dali import Pipeline, fn, types

from feedtune_compare.data import Data
from feedtune_compare.source import file_name


class Epochs:
    """DALI's readers never end, so an epoch is cut off at its length."""

    def __init__(self, pipeline: Any, samples: int, batch_size: int) -> None:
        self.pipeline, self.samples, self.batch_size = pipeline, samples, batch_size

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for left in range(self.samples, 0, -self.batch_size):
            images, labels = (numpy.asarray(part.as_tensor()) for part in self.pipeline.run())
            yield images[:left], labels[:left, 0]


def make_loader(data: Data, workers: int = 4, prefetch: int = 2) -> Any:
    indices = data.indices()
    pipeline = Pipeline(data.batch_size, workers, device_id=None, prefetch_queue_depth=prefetch)
    with pipeline:
        jpegs, labels = fn.readers.file(
            files=[f"{data.location}/{file_name(index)}" for index in indices],
            labels=[data.labels[index] for index in indices],
            random_shuffle=True,
            initial_fill=data.batch_size,
            pad_last_batch=True,
            seed=random.randrange(2**31),
        )
        images = fn.decoders.image(jpegs, device="cpu", adjust_orientation=False)
        size = (data.side, data.side)
        scaled = fn.resize(images, size=size, interp_type=types.INTERP_NN, antialias=False)
        pipeline.set_outputs(scaled, labels)
    pipeline.build()
    return Epochs(pipeline, len(indices), data.batch_size)
