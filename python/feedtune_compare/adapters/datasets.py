# /// script
# dependencies = ["datasets==5.2.0", "pyarrow==27.0.0", "s3fs==2026.9.0"]
# [tool.feedtune]
# imports = ["datasets", "torch", "PIL"]
# modes = ["remote", "s3", "filter", "ranks"]
# ///
"""Hugging Face `datasets`, streaming Parquet shards under a DataLoader."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet
from torch.utils.data import DataLoader, default_collate

from feedtune_compare.data import SHUFFLE, Data
from feedtune_compare.source import Source


def write(source: Source, folder: Path) -> None:
    for name, samples in source.shards():
        table = pyarrow.Table.from_pylist([sample._asdict() for sample in samples])
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet", row_group_size=100)


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    stream = datasets.IterableDataset.from_parquet(
        data.own_shards(".parquet"),
        features=datasets.Features(jpeg=datasets.Value("binary"), label=datasets.Value("int64")),
        filters=None if data.classes is None else [("label", "in", data.classes)],
        cache_dir=data.fresh_folder(),
    )
    return DataLoader(
        stream.shuffle(buffer_size=SHUFFLE, max_buffer_input_shards=1),
        data.batch_size,
        num_workers=num_workers,
        prefetch_factor=prefetch_factor,
        collate_fn=lambda rows: default_collate(
            [(data.decode(row["jpeg"]), row["label"]) for row in rows]
        ),
    )
