"""Measures reading ahead, and the cache's first and later epochs, in trials far shorter than one.

A trial of the first epoch fills an empty cache. One of the later epochs then takes the same batches
again, as often as a real later epoch would find a batch in the cache.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import random
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any, Callable

from .. import loaders
from ..ahead.link import Findings
from ..ahead.policy import TIMING_SECONDS
from ..ahead.runahead import Runahead, Samples
from ..apply import forking, iterators, pool
from ..apply.advice import Outcome
from ..apply.listener import obstacle_of
from ..apply.tuning import Tuning, settings_of
from ..cache import space
from ..cache.store import IS_BLIND
from ..loaders.data import length_of
from ..patching import wrap
from ..protocol import CacheTrial, CacheUse
from ..script import nodes
from ..script.registry import LoaderSite

_latest: Epochs | None = None
_timed: list[bool] = []


class _Replaced:
    """A sampler's iterator, whose copy in a fork gives the same batches."""

    def __init__(self, replace: Callable[[Any], Any], batches: Iterator[Any]) -> None:
        self._replace, self._batches = replace, batches

    def __next__(self) -> Any:
        return self._replace(next(self._batches))


class Epochs(Tuning):
    """The job's own workers load through the cache just as under `run`."""

    def __init__(self, loader: Any, asked: CacheTrial) -> None:
        own = settings_of(loaders.adapter_for(loader).knobs(loader))
        super().__init__(LoaderSite(0, "", 0, "a trial"), own, own, True, asked["options"])
        self.caching.is_wanted = self.reading.is_wanted = self.reading.forgets = True
        self.is_fetching, self._is_filling, self._sizes = False, True, list[int]()
        if not asked["caches"] or loaders.adapter_for(loader).is_stream(loader):
            self.caching.end()
        self._samples = length_of(getattr(loader.sampler, "indices", loader.dataset)) or 0
        # An epoch that reads a part of the samples leaves the rest to later ones.
        self._read_share = nodes.world_size() * (length_of(loader) or 0) / max(1, self._samples)
        self._asked: deque[Any] = deque()
        self._kept: list[Any] = []
        self._again: Iterator[Any] | None = None
        self._kinds, self._kept_samples, self._kept_bytes = set[str](), 0, 0
        self._chance, self._repeated_share, self._limit = random.Random(0), 0.0, 0

    def pass_begun(self, loader: Any) -> None:
        self._asked.clear()
        if self._again is not None or space.present is None:
            return
        if self._is_filling and not self._kept:
            self._limit = space.present.empty()
        else:  # each further pass is a first epoch too, and the cache keeps what it has
            self._is_filling, self.caching.passes_in_vain = False, 0
            self.blind(True)

    def blind(self, is_on: bool) -> None:
        """It also drops what was written while the cache was blind."""
        if space.present is not None:
            store = space.present.store
            self._sizes = self._sizes or list(map(store.size_of, range(len(store.tiers))))
            for tier, size in enumerate(self._sizes):
                os.ftruncate(store.tiers[tier], min(size, store.size_of(tier)))
            store.set_word(IS_BLIND, is_on)

    def indices_for(self, drawn: Any) -> Any:
        if self._again is not None and self._chance.random() < self._repeated_share:
            return next(self._again, drawn)
        if self._is_filling:
            self._asked.append(drawn)
        return drawn

    def delivered(self, outcome: Outcome, batch: Any, samples: int) -> None:
        self._kinds |= outcome.cache.kinds
        if self._is_filling and self._asked:
            indices = self._asked.popleft()
            if stored := outcome.cache.stored_bytes:
                self._kept.append(indices)
                self._kept_samples += samples or 1
                self._kept_bytes += stored + outcome.ahead.new_bytes

    def repeat(self) -> None:
        use, self._again = self.use(), itertools.cycle(self._kept)
        hits, by_chance = use["hit_share"], self._kept_samples / max(1, self._samples)
        self._repeated_share = 1 if hits == 1 else (hits - by_chance) / max(1e-9, 1 - by_chance)
        self.reading.forgets = self._is_filling = False
        self.blind(False)
        if use["needed_bytes"] > self._limit and space.present:  # it must stay as full as it is
            space.present.resize(max(1, space.present.usage()[0]))

    def use(self) -> CacheUse:
        """Call it once the batches have been delivered."""
        needed = self._kept_bytes * self._samples // max(1, self._kept_samples)
        read = self._read_share * self._kept_samples / max(1, len(self._kept))
        hits = min(1, read if read < 0.9 else 1, self._limit / max(1, needed))
        kinds = sorted(self._kinds)
        return CacheUse(needed_bytes=needed, limit_bytes=self._limit, hit_share=hits, kinds=kinds)

    @contextlib.contextmanager
    def fetching(self) -> Iterator[None]:
        """A library may read another DataLoader than the trial's, and the job reads others too."""
        self.is_fetching = True
        try:
            yield
        finally:
            self.is_fetching = False


def _is_pytorchs(loader: Any) -> bool:
    return loaders.adapter_for(loader).fetches_in_pytorch and not obstacle_of(loader)


def has_slow_files(loader: Any) -> bool:
    """It times a few samples in a fork, once."""
    if not _timed and _is_pytorchs(loader) and not forking.obstacle():
        samples = Samples("", loader.dataset, loader._auto_collation, 0)
        samples.sampler = functools.partial(next, _lazily(loader._index_sampler))
        runahead = Runahead(samples, None)
        news = runahead.news(TIMING_SECONDS)
        runahead.close()
        _timed.append(isinstance(news, Findings))
    return any(_timed)


def _lazily(sampler: Any) -> Iterator[Any]:
    yield from sampler


def begin(loader: Any, asked: CacheTrial | None) -> Epochs | None:
    """Call it for each trial. One without the cache gives its memory back."""
    global _latest
    if _latest is not None and asked and asked["is_later"]:
        _latest.repeat()
        return _latest
    if _latest is not None:
        _latest.blind(False)
        _latest.caching.end()
        space.leave(_latest.reading)
        pool.close_all()
    _latest = Epochs(loader, asked) if asked and _is_pytorchs(loader) else None
    if _latest is not None:
        _install()
    return _latest


@functools.cache
def _install() -> None:
    def current(_: Any = None) -> Epochs | None:
        return _latest if _latest is not None and _latest.is_fetching else None

    def indexing(next_index: Callable[[Any], Any], iterator: Any) -> Any:
        followed = getattr(iterator, iterators.ATTRIBUTE, None)
        if followed is not None and type(iterator._sampler_iter) is not _Replaced:
            iterator._sampler_iter = _Replaced(followed.tuning.indices_for, iterator._sampler_iter)
        return next_index(iterator)

    wrap(sys.modules["torch.utils.data.dataloader"]._BaseDataLoaderIter, "_next_index", indexing)
    iterators.intercept(current)
