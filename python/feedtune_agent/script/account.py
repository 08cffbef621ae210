"""Counts where a job's time goes besides training: to its other loaders, and to other pauses."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import time
from collections import deque
from typing import Any

from .. import loaders
from ..equivalence.readings import roots_of
from ..equivalence.validation import Watch
from ..loaders.data import length_of
from ..measure.counting import Counter
from ..protocol import Account, Passes
from .registry import LoaderSite
from .saying import is_first_rank

SAVE_SECONDS = 0.25


class Reading:
    """What one loader has delivered. A pass is all that it does between two training batches."""

    def __init__(self, site: LoaderSite, loader: Any) -> None:
        self.site, self.length = site, length_of(loader) or 0
        size = None
        with contextlib.suppress(Exception):  # it may not be fully built
            size = loaders.adapter_for(loader).describe(loader)["effective"].get("batch_size")
        self.batch_size, self._counter = size or 1, Counter(size, "", 0)
        self.passes = self.samples = self.most_batches = self.trained = self.rebuilds = 0
        self.seconds = self._open_seconds = self._delivered_at = 0.0
        self.open_batches = self._open_samples = 0
        self.steps: deque[float] = deque(maxlen=64)
        self.is_counted = True
        # Whether the loop has left the dataset alone from one pass to the next, once that is known.
        self.is_unchanged: bool | None = None
        self._watch: Watch | None = None

    def pass_begun(self, loader: Any) -> None:
        """Its own study makes its passes without the loop, and so cannot see that."""
        if self.is_unchanged is not None or not loaders.adapter_for(loader).fetches_in_pytorch:
            return
        if self._watch is None:
            self._watch = Watch(roots_of(loader), {})
        elif self.passes:
            self.is_unchanged = self._watch.snapshot is not None and not self._watch.change()
            self._watch.close()
            self._watch = None

    def asked(self) -> None:
        if self._delivered_at:
            self.steps.append(time.perf_counter() - self._delivered_at)
            self._open_seconds += self.steps[-1]
        self._delivered_at = 0

    def waited(self, seconds: float) -> None:
        self._open_seconds += seconds

    def delivered(self, loader: Any, batch: Any) -> None:
        self.open_batches += 1
        with contextlib.suppress(Exception):  # a kind of batch that we do not know
            self._open_samples += self._counter.count(batch)
        if self.open_batches == 1:
            self.rebuilds += getattr(loader, "_feedtune_was_read", False) is False
            with contextlib.suppress(AttributeError):
                loader._feedtune_was_read = True
        self._delivered_at = time.perf_counter()

    def close_pass(self, trained: int) -> None:
        """A pass before any training, such as a check of two batches, shows only the step."""
        if self.open_batches and trained:
            self.passes, self.trained = self.passes + 1, trained
            self.samples += self._open_samples
            self.seconds += self._open_seconds
            self.most_batches = max(self.most_batches, self.open_batches)
        self.open_batches = self._open_samples = 0
        self._open_seconds = self._delivered_at = 0

    def summary(self) -> Passes:
        return Passes(
            key=self.site.key,
            where=str(self.site),
            length=self.length,
            batch_size=self.batch_size,
            passes=self.passes,
            samples=self.samples,
            seconds=self.seconds,
            most_batches=self.most_batches,
            training_samples=self.trained,
            step_seconds=statistics.median(self.steps or [0.0]),
            is_rebuilt=self.rebuilds > 1,
            is_unchanged=bool(self.is_unchanged),
        )


class Accountant:
    def __init__(self, file: str | None) -> None:
        self._file = file
        self.readings: dict[LoaderSite, Reading] = {}
        self._open: set[Reading] = set()
        self.training: LoaderSite | None = None
        self._samples = self._batches = self.epochs = self.epoch_batches = 0
        self._paused = self._saved_at = 0.0

    def reading(self, site: LoaderSite, loader: Any) -> Reading:
        if site not in self.readings:
            self.readings[site] = Reading(site, loader)
        if self.readings[site].is_counted:
            self._open.add(self.readings[site])
        return self.readings[site]

    def trained(self, samples: int, paused: float) -> None:
        """Call it as a trial's batch is asked for, with the last one's and the pause since."""
        had_passes = bool(self._open)
        while self._open:
            self._open.pop().close_pass(self._samples and self._samples + samples)
        self._samples, self._batches = self._samples + samples, self._batches + (samples > 0)
        self._paused += paused
        if had_passes or time.monotonic() - self._saved_at > SAVE_SECONDS:
            self._save()

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        others = [
            r for site, r in self.readings.items() if site is not self.training and r.is_counted
        ]
        account = Account(
            samples=self._samples,
            batches=self._batches,
            epochs=self.epochs,
            epoch_batches=self.epoch_batches,
            paused_seconds=self._paused,
            loaders=[reading.summary() for reading in others],
        )
        if self._file is not None and is_first_rank():
            with open(self._file + ".part", "w") as part:
                json.dump(account, part)
            os.replace(self._file + ".part", self._file)
