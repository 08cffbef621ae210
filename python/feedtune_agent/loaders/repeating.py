"""A DataLoader that keeps one endless iterator for all its epochs, as in timm and Ultralytics."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from ..protocol import Config, Facts
from .data import length_of
from .pytorch import TorchAdapter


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
        clone = super().configured(loader, config)
        for name in _kept_iterators(clone):
            vars(clone)[name] = _batches_of(weakref.proxy(clone))
        return clone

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
