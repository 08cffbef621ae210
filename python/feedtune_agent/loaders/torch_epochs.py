"""Iterates a DataLoader whose workers were changed, so that the job cannot tell.

PyTorch draws from the job's generator whenever it starts workers or reads its sampler. So the
draws are made here, as the job's own settings would, and the workers belong to a copy of the
loader that has a generator of its own.
"""

from __future__ import annotations

import copy
import itertools
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any, Callable

from ..protocol import Config
from .epochs import Epochs, Position, keeps_workers
from .hooks import Iterate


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


class Order(Position):
    """The batches of indices of one epoch."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches = batches
        # Those that the workers were asked for, and that the job has not got.
        self.pending: deque[Any] = deque()
        self.delivered = 0

    def hand_out(self) -> Iterator[Any]:
        for batch in self._batches:
            self.pending.append(batch)
            yield batch

    def take_back(self) -> None:
        self._batches, self.pending = itertools.chain(self.pending, self._batches), deque()

    def is_open(self) -> bool:
        return bool(self.pending)

    def take(self, batches: Iterator[Any]) -> Any:
        try:
            batch = next(batches)
        except StopIteration:
            self.pending.clear()  # a stream's workers are asked for more than they have
            raise
        self.pending.popleft()
        self.delivered += 1
        return batch


class SampledEpochs(Epochs):
    draws_itself = True

    def __init__(self, own: Config, iterate: Iterate) -> None:
        super().__init__(own, iterate)
        self.generator: Any = None
        self._twin: Any = None

    def begin(self, loader: Any) -> Order:
        batches = self._draw(loader)
        primed = list(itertools.islice(batches, self._own["workers"] * self._own["prefetch"]))
        return Order(itertools.chain(primed, batches))

    def _draw(self, loader: Any) -> Iterator[Any]:
        torch = sys.modules["torch"]
        batches: Iterator[Any] = iter(loader._index_sampler)
        if self.generator is None or not keeps_workers(self._own):
            source = loader.generator or torch.default_generator
            self.generator = torch.Generator(source.device)
            self.generator.set_state(source.get_state())
            torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            if self._own["workers"]:
                batches = iter(loader._index_sampler)
        return batches

    def start(self, loader: Any, position: Order) -> Iterator[Any]:
        position.take_back()
        if self._twin is None or not loader.persistent_workers:
            self._twin = copy.copy(loader)
            vars(self._twin).update(generator=self.generator, _iterator=None)
        return self._iterate(with_indices(self._twin, position.hand_out))

    def can_restart(self, loader: Any) -> bool:
        """A stream cannot be taken up in the middle, and neither can batches that overtake."""
        is_stream = isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)
        return not is_stream and getattr(loader, "in_order", True)

    def forget_workers(self) -> None:
        self._twin = None
