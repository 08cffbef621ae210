"""Notices that a script's loop changes its dataset or steers its sampler, unseen by workers."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..source import is_library
from .readings import Reads
from .validation import Notes, Validation, Watch

WITHIN, BETWEEN = "loop_within_epoch", "loop_between_epochs"


class LoopWatch:
    """It looks only while the trial's clock stands still, or in a trial's first steps."""

    SEEN = "epoch_seen"

    def __init__(self, validation: Validation, notes: Notes) -> None:
        self._validation, self._notes = validation, notes
        self._loader: Any = None
        self._reads: Reads = {}
        self._is_between = self._is_stream = False
        self._sampler_watch: Watch | None = None
        self._has_watched_sampler = False

    def begin_trial(self, loader: Any, reads: Reads, is_stream: bool) -> None:
        self._loader, self._reads, self._is_stream = loader, reads, is_stream
        self._look("")
        if loader.num_workers:
            self._validation.watch(loader, reads)

    def end_trial(self) -> None:
        if self._loader is not None:
            self._look(WITHIN)
        self._loader = None

    def epoch_edge(self, is_start: bool) -> None:
        if self._loader is None:
            return
        is_whole = self._look(BETWEEN if is_start else WITHIN)
        if is_start and is_whole:
            self.note_epoch_seen()
        self._is_between = not is_start
        self._validation.watch(self._loader, self._reads)

    def note_epoch_seen(self) -> None:
        self._notes.add(self.SEEN)

    def pass_begun(self) -> None:
        """A library may tell the dataset its epoch only when the loader is iterated."""
        if self._loader is not None and self._loader.num_workers:
            self._look(BETWEEN)
            self._validation.watch(self._loader, self._reads)

    def _look(self, fault: str) -> bool:
        """Returns whether a change would have shown as the loop's."""
        change = self._validation.change()
        is_the_loops = self._is_between or self._loader.num_workers > 0
        # A stream's library may count in the main process what its workers deliver.
        if change and fault and is_the_loops and not (self._is_stream and fault == WITHIN):
            self._notes.add(fault, change)
        return change is not None and (is_the_loops or not change)

    def before_step(self, loader: Any) -> None:
        """With workers, a sampler hears of a step only some batches later."""
        samplers = [getattr(loader, name, None) for name in ("sampler", "batch_sampler")]
        if not self._has_watched_sampler and any(map(_is_users, samplers)):
            self._sampler_watch = Watch({"the sampler": samplers}, {})
        self._has_watched_sampler = True

    def after_step(self) -> None:
        watch, self._sampler_watch = self._sampler_watch, None
        if watch is not None:
            if change := watch.change():
                self._notes.add("steered_sampler", change)
            watch.close()


def _is_users(sampler: Any) -> bool:
    file = getattr(sys.modules.get(type(sampler).__module__), "__file__", None)
    return file is not None and not is_library(os.fspath(file))
