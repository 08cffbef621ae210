"""Passes a loader's own batches to the script, until the trials take over."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING, Any

from .. import loaders
from ..loaders.data import length_of
from ..loaders.hooks import Iterate
from .registry import LoaderSite

if TYPE_CHECKING:
    from .observe import Observer


class EpochIterator:
    """What the script iterates. It ends where the loader's own would, as schedulers expect."""

    def __init__(self, observer: Observer, site: LoaderSite, loader: Any, iterate: Iterate) -> None:
        self._observer, self._site, self._loader, self._iterate = observer, site, loader, iterate
        self._adapter = loaders.adapter_for(loader)
        self._length = length_of(loader)
        self._delivered, self._is_retired = 0, False
        site.passes.begin()
        if site is observer.finder.chosen:
            self._retire()
        else:
            began = time.perf_counter()
            self._inner: Any = iterate(loader)
            observer.accountant.reading(site, loader).waited(time.perf_counter() - began)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __iter__(self) -> EpochIterator:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        try:
            if self._site is not self._observer.finder.chosen:
                batch = self._own_batch()
            elif self._delivered == self._length and self._ends_here():
                raise StopIteration
            else:
                batch = self._trials_batch()
        except StopIteration:
            self._site.passes.ended()
            raise
        self._delivered += 1
        self._site.passes.delivered(is_last=self._delivered == self._length)
        if not self._observer.fetching:  # or else it is a part of another loader's dataset
            self._observer.finder.delivered(self._site, self._loader)
        return batch

    def _own_batch(self) -> Any:
        observer = self._observer
        observer.uses(self._site)
        if not observer.is_in_loop():
            return next(self._inner)
        reading = observer.accountant.reading(self._site, self._loader)
        reading.asked()
        began, observer.fetching = time.perf_counter(), self._site.is_known
        try:
            batch = next(self._inner)
        finally:
            observer.fetching = False
            reading.waited(time.perf_counter() - began)
        reading.delivered(self._loader, batch)
        observer.finder.first_waits.setdefault(self._site, time.perf_counter() - began)
        return batch

    def _trials_batch(self) -> Any:
        observer = self._observer
        if not self._is_retired:
            self._retire()
        runner = observer.runner_for(self._site, self._loader, self._iterate)
        runner.pass_limit = self._site.passes.limit()
        if self._length and self._delivered and not self._delivered % self._length:
            runner.epoch_edge(is_start=True)  # an endless iterator goes on into the next epoch
        observer.fetching = threading.get_ident() == observer.loop_thread
        try:
            return runner.fetch(self._loader, ends_with_data=self._length is None)
        finally:
            observer.fetching = False

    def _retire(self) -> None:
        """Its own workers would take cores."""
        self._adapter.close(vars(self).pop("_inner", None))
        self._inner, self._is_retired = self._adapter.retire(self._loader, self._iterate), True

    def _ends_here(self) -> bool:
        self._observer.pause()
        if self._site.ends_at_length is None:  # asking takes a pass over the sampler
            self._site.ends_at_length = self._adapter.ends_at_length(self._loader)
        if self._site.ends_at_length and self._observer.runner is not None:
            self._observer.accountant.epochs += 1
            self._observer.runner.epoch_edge(is_start=False)
        return self._site.ends_at_length
