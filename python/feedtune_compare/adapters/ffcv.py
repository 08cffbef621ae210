# /// script
# dependencies = ["ffcv==1.0.2", "numba==0.68.1", "opencv-python-headless==5.1.0.95"]
# [tool.feedtune]
# imports = ["ffcv", "numba", "cv2", "torch", "PIL"]
# modes = ["filter", "ranks"]
# least-workers = 1
# needs = "a C++ compiler, and pkg-config, libopencv-dev and libturbojpeg0-dev from Debian"
# ///
"""FFCV, with its own decoder, which takes the central square of an image that is none."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
from ffcv.fields import IntField, RGBImageField
from ffcv.fields.decoders import CenterCropRGBImageDecoder, IntDecoder
from ffcv.loader import Loader, OrderOption
from ffcv.writer import DatasetWriter
from PIL import Image

from feedtune_compare.data import Data
from feedtune_compare.source import Source

CORES: int = numba.config.NUMBA_NUM_THREADS


class Pictures(Source):
    def __getitem__(self, index: int) -> Any:
        jpeg, label = super().__getitem__(index)
        return Image.open(io.BytesIO(jpeg)).convert("RGB"), label


def write(source: Source, folder: Path) -> None:
    # It takes no JPEG as it is. Quality 75 is that of the random dataset.
    fields = {"image": RGBImageField("jpg", jpeg_quality=75), "label": IntField()}
    writer = DatasetWriter(str(folder / "data.beton"), fields, num_workers=CORES)
    writer.from_indexed_dataset(Pictures(source.folder, source.shard_samples))


class Epochs:
    """A loop that is left early must close FFCV's iterator, or its thread runs on."""

    def __init__(self, loader: Any) -> None:
        self.loader, self.num_workers = loader, loader.num_workers

    def __iter__(self) -> Iterator[Any]:
        with contextlib.closing(iter(self.loader)) as batches:
            yield from batches


def make_loader(data: Data, num_workers: int = CORES, prefetch: int = 3) -> Any:
    decoder = CenterCropRGBImageDecoder((data.side, data.side), ratio=1)
    loader = Loader(
        f"{data.location}/data.beton",
        data.batch_size,
        num_workers=min(num_workers, CORES),  # Numba has no more threads
        batches_ahead=prefetch,
        order=OrderOption.RANDOM,
        indices=data.indices(),
        drop_last=False,
        pipelines={"image": [decoder], "label": [IntDecoder()]},
    )
    return Epochs(loader)
