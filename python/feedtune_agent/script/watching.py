"""Keeps `feedtune run` from hiding a change that the job makes to its dataset."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from .. import loaders
from ..loaders.torch_epochs import Epochs
from ..protocol import Config
from .state import State, first_change, state_of

# The time from one look at the dataset to the next, as a multiple of what a look takes.
PAUSE_FACTOR = 300


def keeps_workers(knobs: Config) -> bool:
    return bool(knobs["workers"] and knobs.get("persistent_workers"))


class WatchedLoader:
    """A loader that has workers, or keeps them, where the job's own settings differ in that."""

    def __init__(
        self,
        own: Config,
        iterate: Callable[[Any], Iterator[Any]],
        say: Callable[[str], None],
        give_up: Callable[[Any], None],
    ) -> None:
        self.own, self._say, self._give_up = own, say, give_up
        self.epochs = Epochs(own, iterate)
        self._state: State | None = None
        self._last_epoch: Callable[[], WatchedEpoch | None] = lambda: None
        self.next_look = float("inf")

    def start(self, loader: Any, epoch: WatchedEpoch) -> Iterator[Any]:
        last = self._last_epoch()
        self._last_epoch = weakref.ref(epoch)
        if last is not None and last.order.pending:  # the job reads the loader twice at once
            self.epochs.forget_workers()
        hides_epochs = loader.persistent_workers and not keeps_workers(self.own)
        hides_steps = loader.num_workers > 0 and self.own["workers"] == 0
        # The workers start first, so that the look falls into the wait for their first batch.
        batches = self.epochs.start(loader, epoch.order)
        changed = self._look(loader) if hides_epochs or hides_steps else None
        if changed and hides_epochs:
            self._say(f"the job changes {changed} between epochs, so its workers are restarted")
            del batches
            self.epochs.forget_workers()
            batches = self.epochs.start(loader, epoch.order)
        if not hides_steps:
            self.next_look = float("inf")
        return batches

    def must_restart(self, loader: Any) -> bool:
        """Gives the loader its own settings back if its workers have missed a change."""
        changed = self._look(loader)
        if changed is None:
            return False
        self.next_look = float("inf")
        # A stream cannot be taken up in the middle, and neither can batches that overtake.
        is_stream = loaders.adapter_for(loader).is_stream(loader)
        can_go_on = not is_stream and getattr(loader, "in_order", True)
        self._say(
            f"warning: the job changes {changed} within an epoch, which workers would not see,"
            f" so it has its own settings from {'here' if can_go_on else 'the next epoch'} on"
        )
        self._give_up(loader)
        return can_go_on

    def _look(self, loader: Any) -> str | None:
        began = time.perf_counter()
        before = self._state
        self._state = state_of(dataset=loader.dataset, collate_fn=loader.collate_fn)
        now = time.perf_counter()
        self.next_look = now + PAUSE_FACTOR * (now - began)
        return None if before is None else first_change(before, self._state)


class WatchedEpoch:
    """What the job iterates."""

    def __init__(self, watched: WatchedLoader, loader: Any) -> None:
        self._watched, self._loader = watched, loader
        self.order = watched.epochs.draw(loader)
        # Without workers of its own, the job would not read its sampler before the first batch.
        self._inner = watched.start(loader, self) if watched.own["workers"] else None

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __iter__(self) -> WatchedEpoch:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        watched = self._watched
        is_due = time.perf_counter() > watched.next_look and self.order.pending
        if is_due and watched.must_restart(self._loader):
            self._inner = None
        if self._inner is None:
            self._inner = watched.start(self._loader, self)
        try:
            batch = next(self._inner)
        except StopIteration:
            self.order.pending.clear()  # a stream's workers are asked for more than they have
            raise
        self.order.pending.popleft()
        return batch
