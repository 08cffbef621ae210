"""Follows a pass of a loader that has its own threads or processes, and leaves those as they are.

The loop's wait is measured, and what the loader's threads decode goes through the cache.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
import types
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from .. import failsafe, loaders
from ..cache import libraries, memo
from ..failsafe import safely
from ..patching import wrap
from . import profiling
from .advice import Outcome
from .tuning import Tuning

_by_key: weakref.WeakValueDictionary[int, FollowedPass] = weakref.WeakValueDictionary()
_by_iterator: weakref.WeakKeyDictionary[Any, FollowedPass] = weakref.WeakKeyDictionary()


class FollowedPass(failsafe.Closing):
    def __init__(self, tuning: Tuning, loader: Any) -> None:
        self._tuning, self._state = tuning, tuning.state_of(loader)
        self._lock, self._outcome = threading.Lock(), Outcome(tuning.own, -1)
        self._use: memo.Use | None = None
        self._profiles, self._asked = False, 0.0
        tuning.begin_pass(loader)
        _by_key.update(dict.fromkeys(loaders.adapter_for(loader).loading_keys(loader) or (), self))
        self.owner = os.getpid()

    def _close(self) -> None:
        if not failsafe.failure:
            self._tuning.end_pass()

    def is_running(self) -> bool:
        return self.owner == os.getpid() and not failsafe.failure

    def take(self, take: Callable[[], Any]) -> Any:
        failsafe.raise_pending()
        if not self.is_running():
            return take()
        safely(self._ask)
        try:
            batch = take()
        except StopIteration:
            safely(self.close)
            raise
        safely(self._delivered, batch)
        return batch

    def _ask(self) -> None:
        self._tuning.ask()
        if use := self._tuning.caching.use():
            libraries.install()  # here, since two threads could both do it
        self._use, self._asked = use, time.perf_counter()
        self._profiles = self._profiles or self._tuning.takes_profile()

    def _delivered(self, batch: Any) -> None:
        with self._lock:
            outcome, self._outcome = self._outcome, Outcome(self._tuning.own, -1)
        outcome.ready_at = time.perf_counter()
        # Of a load in another process, only the wait shows.
        outcome.seconds = max(outcome.seconds, outcome.ready_at - self._asked)
        self._tuning.note(outcome, self._state)
        self._tuning.delivered(outcome, batch, 0)

    def load(self, load: Callable[[], Any]) -> Any:
        """It runs in the loader's threads."""
        part, watch, use = Outcome(self._tuning.own), memo.Stopwatch(), self._use
        with self._lock:
            profiles, self._profiles = self._profiles, False
        load = profiling.profiled(load, part.keep) if profiles else load
        result = ((use and safely(libraries.cached, load, use, part.cache)) or load)()
        with self._lock:
            self._outcome.seconds += watch.seconds()
            self._outcome.recording = part.recording or self._outcome.recording
            self._outcome.cache.add(part.cache)
        return result


def loading(key: int, load: Callable[[], Any]) -> Any:
    current = _by_key.get(key)
    return current.load(load) if current is not None and current.is_running() else load()


def follow(iterator: Iterator[Any], tuning: Tuning, loader: Any) -> Iterator[Any]:
    """The job keeps an iterator that is more than a generator, since it may save its state."""
    current = FollowedPass(tuning, loader)
    if type(iterator) is types.GeneratorType:
        return _batches(current, iterator)
    _hook(type(iterator))
    _by_iterator[iterator] = current
    return iterator


def _batches(current: FollowedPass, iterator: Iterator[Any]) -> Iterator[Any]:
    with contextlib.suppress(StopIteration):
        while True:
            yield current.take(iterator.__next__)


@functools.cache
def _hook(kind: type) -> None:
    def taking(take: Callable[[Any], Any], iterator: Any) -> Any:
        # A subclass that inherits this method may have been hooked too.
        current = _by_iterator.get(iterator) if type(iterator) is kind else None
        return current.take(functools.partial(take, iterator)) if current else take(iterator)

    wrap(kind, "__next__", taking)
