"""`fetch_threads`: the samples of a batch are fetched side by side, and keep their order."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class Threaded:
    """What the fetcher takes for the dataset. Its threads end when the fetcher is dropped."""

    def __init__(self, dataset: Any, threads: int) -> None:
        self.dataset = dataset
        self._pool = ThreadPoolExecutor(threads, "feedtune-fetch")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dataset, name)

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        return list(self._pool.map(self.dataset.__getitem__, indices))


def fetches_singly(dataset: Any) -> bool:
    """A dataset with `__getitems__` fetches a batch in its own way. A Subset only passes it on."""
    subset = sys.modules["torch.utils.data"].Subset
    inherited = getattr(subset, "__getitems__", None)
    while isinstance(dataset, subset) and getattr(type(dataset), "__getitems__", None) is inherited:
        dataset = dataset.dataset
    return not getattr(dataset, "__getitems__", None)
