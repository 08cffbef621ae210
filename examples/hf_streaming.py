r"""Hugging Face `datasets`, streaming Parquet files.

    feedtune tune examples/hf_streaming.py:make_loader \
        --param 'files=hf://datasets/OWNER/NAME/data/*.parquet' \
        --param prefetch_limit=0,1,4 --param range_size_limit=4194304,33554432,134217728

buffer_size is the shuffle buffer. `files` may also be addresses with {000..063}, or local paths.
"""

from __future__ import annotations

import functools
import re
from typing import Any

import datasets
import pyarrow
import pyarrow.dataset
from datasets.distributed import split_dataset_by_node
from torch.utils.data import DataLoader


def expand(files: str) -> list[str]:
    numbers = re.search(r"\{(\d+)\.\.(\d+)\}", files)
    if numbers is None:
        return [files]
    first, last = numbers.groups()
    return [
        files.replace(numbers[0], f"{n:0{len(first)}}") for n in range(int(first), int(last) + 1)
    ]


@functools.cache  # listing the files takes requests, which each trial would repeat
def open_stream(files: str, prefetch_limit: int, range_size_limit: int) -> Any:
    reads = pyarrow.CacheOptions(prefetch_limit=prefetch_limit, range_size_limit=range_size_limit)
    return datasets.load_dataset(
        "parquet",
        data_files=expand(files),
        split="train",
        streaming=True,
        fragment_scan_options=pyarrow.dataset.ParquetFragmentScanOptions(cache_options=reads),
    )


def make_loader(
    files: str,
    num_workers: int = 0,
    prefetch_factor: int | None = None,
    buffer_size: int = 1000,
    prefetch_limit: int = 0,
    range_size_limit: int = 32 << 20,
    shards_at_once: int = 10,
    seed: int = 0,
    rank: int = 0,
    world_size: int = 1,
) -> DataLoader[Any]:
    stream = open_stream(files, prefetch_limit, range_size_limit)
    stream = stream.shuffle(
        seed=seed, buffer_size=buffer_size, max_buffer_input_shards=shards_at_once
    )
    stream = split_dataset_by_node(stream, rank, world_size)
    return DataLoader(
        stream, 32, num_workers=num_workers, prefetch_factor=prefetch_factor, collate_fn=list
    )
