# /// script
# dependencies = ["webdataset==1.0.2", "boto3==1.45.8"]
# [tool.feedtune]
# imports = ["webdataset", "torch", "PIL"]
# modes = ["remote", "s3", "filter", "ranks"]
# ///
"""WebDataset, on tar shards. It fetches them over HTTP with curl."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import webdataset
from torch.utils.data import DataLoader

from feedtune_compare.data import SHUFFLE, Data
from feedtune_compare.files import open_s3
from feedtune_compare.source import Source, write_tars

webdataset.gopen_schemes["s3"] = lambda address, *_, **__: open_s3(address)


def write(source: Source, folder: Path) -> None:
    write_tars(source, folder)


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    stream = webdataset.DataPipeline(
        webdataset.SimpleShardList(data.own_shards(".tar")),
        webdataset.split_by_worker,
        webdataset.tarfile_to_samples(),
        webdataset.select(lambda sample: data.keeps(int(sample["cls"]))),
        webdataset.shuffle(SHUFFLE, initial=SHUFFLE),
        webdataset.map(lambda sample: (data.decode(sample["jpg"]), int(sample["cls"]))),
    )
    return DataLoader(
        stream, data.batch_size, num_workers=num_workers, prefetch_factor=prefetch_factor
    )
