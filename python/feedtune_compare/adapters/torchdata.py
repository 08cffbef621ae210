# /// script
# dependencies = ["torchdata==0.11.0", "boto3==1.45.8"]
# [tool.feedtune]
# imports = ["torchdata", "numpy", "PIL"]
# modes = ["remote", "s3", "filter", "ranks"]
# ///
"""TorchData's StatefulDataLoader, on one file for each sample."""

from __future__ import annotations

from typing import Any

from torchdata.stateful_dataloader import StatefulDataLoader

from feedtune_compare.data import Data
from feedtune_compare.files import Files


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    return StatefulDataLoader(
        Files(data), data.batch_size, True, num_workers=num_workers, prefetch_factor=prefetch_factor
    )
