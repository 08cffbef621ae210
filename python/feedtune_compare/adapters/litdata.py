# /// script
# dependencies = ["litdata==0.2.76"]
# [tool.feedtune]
# imports = ["litdata", "torch", "PIL"]
# modes = ["s3", "ranks"]
# ///
"""LitData, on its chunks."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import litdata
from litdata.streaming import Cache, downloader

from feedtune_compare.data import Data
from feedtune_compare.source import Source

if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://"):
    # Its client refuses such an endpoint, and has no public option for it.
    getattr(downloader, "_OBSTORE_CLIENT_OPTIONS", {})["allow_http"] = True


def write(source: Source, folder: Path) -> None:
    cache = Cache(str(folder), chunk_size=source.shard_samples)
    for index, sample in enumerate(source):
        cache[index] = sample._asdict()
    cache.done()
    cache.merge()


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    stream = litdata.StreamingDataset(
        data.location,
        cache_dir=data.fresh_folder() if data.is_remote else None,
        shuffle=True,
        drop_last=False,
        transform=lambda sample: (data.decode(sample["jpeg"]), sample["label"]),
    )
    return litdata.StreamingDataLoader(
        stream, batch_size=data.batch_size, num_workers=num_workers, prefetch_factor=prefetch_factor
    )
