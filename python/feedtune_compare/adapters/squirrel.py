# /// script
# dependencies = ["squirrel-core==0.20.2", "s3fs==2026.9.0"]
# [tool.feedtune]
# imports = ["squirrel", "PIL"]
# modes = ["remote", "s3", "filter", "ranks"]
# least-workers = 1
# ///
"""Squirrel, on MessagePack shards. Its workers are threads, which fetch shards and decode."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy
from squirrel.driver import MessagepackDriver

from feedtune_compare.data import SHUFFLE, Data
from feedtune_compare.source import Source

POOL_DEFAULT = min(32, (os.cpu_count() or 1) + 4)


def write(source: Source, folder: Path) -> None:
    store = MessagepackDriver(str(folder)).store
    for name, samples in source.shards():
        store.set([sample._asdict() for sample in samples], key=name)


def make_loader(data: Data, workers: int = POOL_DEFAULT, prefetch: int = 10) -> Any:
    stream = MessagepackDriver(data.location).get_iter(
        keys_iterable=[address.rpartition("/")[2] for address in data.own_shards("")],
        max_workers=workers,
        prefetch_buffer=prefetch,
        shuffle_item_buffer=SHUFFLE,
    )
    return (
        stream.filter(lambda sample: data.keeps(sample["label"]))
        .async_map(lambda s: (data.decode(s["jpeg"]), s["label"]), max_workers=workers)
        .batched(data.batch_size, _collate, drop_last_if_not_full=False)
    )


def _collate(samples: list[tuple[Any, int]]) -> tuple[Any, ...]:
    return tuple(numpy.stack(column) for column in zip(*samples))
