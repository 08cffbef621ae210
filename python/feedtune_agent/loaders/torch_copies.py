"""Copies of a DataLoader that fetch chosen batches."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, Callable


class Indices:
    def __init__(self, batches: Callable[[], Iterator[Any]]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        return self.batches()


def with_indices(twin: Any, batches: Callable[[], Iterator[Any]]) -> Any:
    """Replaces the sampler of a copy of a loader."""
    if isinstance(twin._index_sampler, Indices):  # its persistent workers hold on to that
        twin._index_sampler.batches = batches
    else:
        vars(twin)["sampler" if twin.batch_sampler is None else "batch_sampler"] = Indices(batches)
    return twin


def plain_copy(loader: Any) -> Any:
    """A DataLoader with the attributes of a subclass's loader, and none of its methods."""
    twin = object.__new__(sys.modules["torch.utils.data"].DataLoader)
    vars(twin).update(vars(loader), _iterator=None)
    return twin
