"""The data, as an adapter's `make_loader` gets it."""

from __future__ import annotations

import atexit
import functools
import importlib
import io
import random
import shutil
import tempfile
from dataclasses import dataclass
from typing import Any

from .source import read_labels, shard_ranges

# The samples in the shuffle buffer of every library that streams.
SHUFFLE = 256

_labels_in = functools.cache(read_labels)
_folders: list[str] = []


@dataclass(frozen=True)
class Data:
    # What `write` wrote: a folder, or an address at http:// or s3://.
    location: str
    samples: str
    shard_samples: int
    side: int
    # The labels to keep, or None for all.
    classes: list[int] | None
    batch_size: int
    feedtune: str
    rank: int = 0
    world_size: int = 1

    @property
    def is_remote(self) -> bool:
        return "://" in self.location

    @property
    def labels(self) -> list[int]:
        return _labels_in(self.samples)

    def keeps(self, label: int) -> bool:
        return self.classes is None or label in self.classes

    def indices(self) -> list[int]:
        """This rank's share of the samples that the filter keeps."""
        kept = [index for index, label in enumerate(self.labels) if self.keeps(label)]
        return kept[self.rank :: self.world_size]

    def shard_names(self) -> list[str]:
        return list(shard_ranges(len(self.labels), self.shard_samples))

    def own_shards(self, extension: str) -> list[str]:
        """The addresses of this rank's shards, in a new order."""
        names = self.shard_names()[self.rank :: self.world_size]
        return [f"{self.location}/{name}{extension}" for name in random.sample(names, len(names))]

    def decode(self, jpeg: bytes) -> Any:
        """The transform of every library that has none of its own."""
        import numpy
        from PIL import Image

        image = Image.open(io.BytesIO(jpeg))
        scaled = image.resize((self.side, self.side), Image.Resampling.NEAREST)
        return numpy.array(scaled if scaled.mode == "RGB" else scaled.convert("RGB"))

    def fresh_folder(self) -> str:
        """An empty cache that all ranks share, so that no probe reads what the last downloaded."""
        while _folders:
            shutil.rmtree(_folders.pop(), ignore_errors=True)
        folder = [tempfile.mkdtemp(prefix="feedtune-cache-") if self.rank == 0 else ""]
        if self.rank == 0:
            _folders.extend(folder)
            atexit.register(shutil.rmtree, folder[0], ignore_errors=True)
        if self.world_size > 1:
            importlib.import_module("torch.distributed").broadcast_object_list(folder)
        return folder[0]
