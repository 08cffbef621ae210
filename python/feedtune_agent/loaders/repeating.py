"""A DataLoader that keeps one endless iterator for all its epochs, as in timm and Ultralytics."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from ..protocol import Config, Facts
from .data import length_of
from .epochs import Epochs
from .hooks import Iterate
from .pytorch import TorchAdapter
from .torch_epochs import Order, SampledEpochs, plain_copy, with_indices


class RepeatingAdapter(TorchAdapter):
    reads_as_is = False

    def matches(self, loader: Any) -> bool:
        """Its length is its own, since its sampler has none."""
        is_indexed = super().matches(loader) and not self.is_stream(loader)
        is_endless = is_indexed and not isinstance(loader._index_sampler, Sized)
        return is_endless and bool(length_of(loader))

    def knobs(self, loader: Any) -> Config:
        knobs = super().knobs(loader)
        del knobs["persistent_workers"]  # its workers last either way
        return knobs

    def configured(self, loader: Any, config: Config) -> Any:
        twin = super().configured(loader, config)
        for name in _kept_iterators(twin):
            vars(twin)[name] = _batches_of(weakref.proxy(twin))
        return twin

    def epochs(self, loader: Any, own: Config, iterate: Iterate) -> Epochs | None:
        return Passes(own, iterate)

    def as_in_the_job(self, own: Config, iterate: Iterate) -> Iterate:
        def batches_of(twin: Any) -> Iterator[Any]:
            passes = Passes(own, iterate)
            order = passes.begin(twin)
            return PacedBatches(order, passes.start(twin, order))

        return batches_of

    def describe(self, loader: Any) -> Facts:
        facts = super().describe(loader)
        facts["restarts_workers"] = False
        return facts

    def batch_samplers(self, loader: Any) -> list[tuple[str, Any]]:
        chain = super().batch_samplers(loader)
        repeated = getattr(chain[-1][1], "sampler", None) if chain else None
        return [*chain, ("sampler", repeated)] if hasattr(repeated, "batch_size") else chain

    def indices(self, loader: Any) -> Iterable[Any] | None:
        endless = super().indices(loader)
        return None if endless is None else itertools.islice(endless, len(loader))


class PassOrder(Order):
    """The sampler begins each pass when the job's own workers would have reached it.

    It shuffles then, so more workers that read further ahead would shift the job's draws.
    """

    def __init__(self, batches: Iterator[Any], length: int, own_lead: int) -> None:
        super().__init__(batches)
        self._length, self._own_lead = length, own_lead
        self._ready: deque[Any] = deque()
        self._drawn = self._taken = 0
        self._draw_up_to(own_lead)

    def _draw_up_to(self, count: int) -> None:
        for batch in itertools.islice(self._batches, max(0, count - self._drawn)):
            self._ready.append(batch)
            self._drawn += 1

    def hand_out(self) -> Iterator[Any]:
        while True:
            if not self._ready and self._drawn % self._length:
                self._draw_up_to(self._drawn + 1)
            if not self._ready:
                return
            self.pending.append(self._ready.popleft())
            yield self.pending[-1]

    def take_back(self) -> None:
        self._ready.extendleft(reversed(self.pending))
        self.pending.clear()

    def take(self, batches: Iterator[Any]) -> Any:
        self._taken += 1
        self._draw_up_to(self._taken + self._own_lead)
        return super().take(batches)


class Passes(SampledEpochs):
    is_kept = True

    def begin(self, loader: Any) -> PassOrder:
        self.generator = None  # each new iterator draws a seed
        lead = self._own["workers"] * self._own["prefetch"]
        return PassOrder(self._draw(loader), len(loader), lead)

    def start(self, loader: Any, position: Order) -> Iterator[Any]:
        position.take_back()
        twin = with_indices(plain_copy(loader), position.hand_out)
        vars(twin).update(generator=self.generator, persistent_workers=loader.num_workers > 0)
        return EndlessBatches(twin)


class EndlessBatches:
    """Takes the same workers up again whenever they have had to wait for the next pass."""

    def __init__(self, twin: Any) -> None:
        self._twin, self._inner = twin, iter(twin)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __iter__(self) -> EndlessBatches:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._inner)
        except StopIteration:
            self._inner = iter(self._twin)
            return next(self._inner)


class PacedBatches:
    def __init__(self, order: Order, batches: Any) -> None:
        self._order, self._batches = order, batches
        self._workers = getattr(batches, "_workers", ())

    def __iter__(self) -> PacedBatches:
        return self

    def __next__(self) -> Any:
        return self._order.take(self._batches)


def _kept_iterators(loader: Any) -> list[str]:
    """One that is still to be started can be known by its name alone."""
    return [
        name
        for name, value in vars(loader).items()
        if name == "iterator" or (name != "_iterator" and isinstance(value, Iterator))
    ]


def _batches_of(loader: Any) -> Iterator[Any]:
    """A generator starts no workers until the copy itself is read."""
    yield from loader._get_iterator()
