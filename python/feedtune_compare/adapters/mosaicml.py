# /// script
# dependencies = ["mosaicml-streaming==0.10.0"]
# [tool.feedtune]
# imports = ["streaming", "torch", "PIL"]
# modes = ["s3", "ranks"]
# ///
"""MosaicML Streaming, on MDS shards, under a DataLoader."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import streaming
from torch.utils.data import DataLoader, default_collate

from feedtune_compare.data import Data
from feedtune_compare.source import Source


def write(source: Source, folder: Path) -> None:
    limit = max(1 << 20, source.shard_samples * len(source[0].jpeg))
    columns = {"jpeg": "bytes", "label": "int"}
    with streaming.MDSWriter(out=str(folder), columns=columns, size_limit=limit) as writer:
        for sample in source:
            writer.write(sample._asdict())


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    os.environ["LOCAL_WORLD_SIZE"] = str(data.world_size)
    stream = streaming.StreamingDataset(
        remote=data.location if data.is_remote else None,
        local=data.fresh_folder() if data.is_remote else data.location,
        batch_size=data.batch_size,
        shuffle=True,
    )
    return DataLoader(
        stream,
        data.batch_size,
        num_workers=num_workers,
        prefetch_factor=prefetch_factor,
        collate_fn=lambda rows: default_collate(
            [(data.decode(row["jpeg"]), row["label"]) for row in rows]
        ),
    )
