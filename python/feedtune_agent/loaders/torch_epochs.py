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


class _Indices:
    def __init__(self, batches: Callable[[], Iterator[Any]]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        return self.batches()


def with_indices(twin: Any, batches: Callable[[], Iterator[Any]]) -> Any:
    """Replaces the sampler of a copy of a loader."""
    if isinstance(twin._index_sampler, _Indices):  # its persistent workers hold on to that
        twin._index_sampler.batches = batches
    else:
        vars(twin)["sampler" if twin.batch_sampler is None else "batch_sampler"] = _Indices(batches)
    return twin


class Order:
    """The batches of indices of one epoch."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches = batches
        # Those that the workers were asked for, and that the job has not got.
        self.pending: deque[Any] = deque()

    def hand_out(self) -> Iterator[Any]:
        for batch in self._batches:
            self.pending.append(batch)
            yield batch

    def take_back(self) -> None:
        self._batches, self.pending = itertools.chain(self.pending, self._batches), deque()


class Epochs:
    """The epochs of one loader, whose own settings were `own`."""

    def __init__(self, own: Config, iterate: Callable[[Any], Iterator[Any]]) -> None:
        self._own, self._iterate = own, iterate
        self._generator: Any = None
        self._twin: Any = None

    def draw(self, loader: Any) -> Order:
        """Does to the generators and the sampler what `iter(loader)` would have."""
        own, torch = self._own, sys.modules["torch"]
        batches = iter(loader._index_sampler)
        if self._generator is None or not (own["workers"] and own.get("persistent_workers")):
            source = loader.generator or torch.default_generator
            self._generator = torch.Generator(source.device)
            self._generator.set_state(source.get_state())
            torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            if own["workers"]:
                batches = iter(loader._index_sampler)
        primed = list(itertools.islice(batches, own["workers"] * own["prefetch"]))
        return Order(itertools.chain(primed, batches))

    def start(self, loader: Any, order: Order) -> Iterator[Any]:
        """Fetches the batches that the job has not got, under the loader's present knobs."""
        order.take_back()
        if self._twin is None or not loader.persistent_workers:
            self._twin = copy.copy(loader)
            vars(self._twin).update(generator=self._generator, _iterator=None)
        return self._iterate(with_indices(self._twin, order.hand_out))

    def forget_workers(self) -> None:
        """They end, unless an iterator of the job's still uses them."""
        self._twin = None
