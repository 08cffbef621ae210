# /// script
# dependencies = ["boto3==1.45.8"]
# [tool.feedtune]
# imports = ["torch", "numpy", "PIL"]
# modes = ["remote", "s3", "filter", "ranks"]
# ///
"""PyTorch's DataLoader, on one file for each sample."""

from __future__ import annotations

from typing import Any

from torch.utils.data import DataLoader

from feedtune_compare.data import Data
from feedtune_compare.files import Files


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    files: Any = Files(data)
    return DataLoader(
        files, data.batch_size, True, num_workers=num_workers, prefetch_factor=prefetch_factor
    )
