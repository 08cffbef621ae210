"""A PyTorch DataLoader that waits 8 ms for each sample, as if on a remote store.

    feedtune tune examples/latency.py:make_loader

It hardly uses the CPU, so its best worker count lies far above the number of cores.
"""

from __future__ import annotations

import time

import torch
from torch.utils.data import DataLoader, Dataset

LATENCY_SECONDS = 0.008


class RemoteSamples(Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return 10_000_000

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(LATENCY_SECONDS)
        return torch.full((256,), index)


def make_loader(
    num_workers: int = 0, prefetch_factor: int | None = None, batch_size: int = 8
) -> DataLoader[torch.Tensor]:
    return DataLoader(
        RemoteSamples(), batch_size, num_workers=num_workers, prefetch_factor=prefetch_factor
    )
