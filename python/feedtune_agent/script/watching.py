"""Keeps `feedtune run` from hiding a change that the job makes to its dataset."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from .. import loaders
from ..loaders.epochs import Epochs, keeps_workers
from ..protocol import Config
from .state import State, first_change, state_of

# The time from one look at the dataset to the next, as a multiple of what a look takes.
PAUSE_FACTOR = 300


class WatchedLoader:
    """A loader that has workers, or keeps them, where the job's own settings differ in that."""

    def __init__(
        self,
        own: Config,
        epochs: Epochs,
        say: Callable[[str], None],
        give_up: Callable[[Any], None],
    ) -> None:
        self.own, self.epochs, self._say, self._give_up = own, epochs, say, give_up
        self.gives_up_next_epoch = False
        self._state: State | None = None
        self._last_epoch: Callable[[], WatchedEpoch | None] = lambda: None
        self.next_look = float("inf")

    def start(self, loader: Any, epoch: WatchedEpoch) -> Iterator[Any]:
        last = self._last_epoch()
        self._last_epoch = weakref.ref(epoch)
        if last is not None and last.position.is_open():  # the job reads the loader twice at once
            self.epochs.forget_workers()
        if self.gives_up_next_epoch:
            self._give_up(loader)
        knobs = loaders.adapter_for(loader).knobs(loader)
        hides_epochs = keeps_workers(knobs) and not keeps_workers(self.own)
        hides_steps = knobs["workers"] > 0 and self.own["workers"] == 0
        # The workers start first, so that the look falls into the wait for their first batch.
        batches = self.epochs.start(loader, epoch.position)
        changed = self._look(loader) if hides_epochs or hides_steps else None
        if changed and hides_epochs:
            self._say(f"the job changes {changed} between epochs, so its workers are restarted")
            del batches
            self.epochs.forget_workers()
            batches = self.epochs.start(loader, epoch.position)
        if not hides_steps:
            self.next_look = float("inf")
        return batches

    def must_restart(self, loader: Any) -> bool:
        """Gives the loader its own settings back if its workers have missed a change."""
        changed = self._look(loader)
        if changed is None:
            return False
        self.next_look = float("inf")
        can_go_on = self.epochs.can_restart(loader)
        self._say(
            f"warning: the job changes {changed} within an epoch, which workers would not see,"
            f" so it has its own settings from {'here' if can_go_on else 'the next epoch'} on"
        )
        if can_go_on:
            self._give_up(loader)
        self.gives_up_next_epoch = not can_go_on
        return can_go_on

    def _look(self, loader: Any) -> str | None:
        began = time.perf_counter()
        before = self._state
        self._state = state_of(**loaders.adapter_for(loader).parts(loader))
        now = time.perf_counter()
        self.next_look = now + PAUSE_FACTOR * (now - began)
        return None if before is None else first_change(before, self._state)


class WatchedEpoch:
    """What the job iterates."""

    def __init__(self, watched: WatchedLoader, loader: Any) -> None:
        self._watched = watched
        self._loader = weakref.proxy(loader) if watched.epochs.is_kept else loader
        self.position = watched.epochs.begin(loader)
        # Without workers of its own, the job would not read its sampler before the first batch.
        is_lazy = not watched.own["workers"] and watched.epochs.draws_itself
        self._inner = None if is_lazy else watched.start(loader, self)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __iter__(self) -> WatchedEpoch:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        watched = self._watched
        is_due = time.perf_counter() > watched.next_look and self.position.is_open()
        if is_due and watched.must_restart(self._loader):
            self._inner = None
        if self._inner is None:
            self._inner = watched.start(self._loader, self)
        return self.position.take(self._inner)
