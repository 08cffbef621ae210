"""Notices that a script's loop changes its dataset, by reading a few samples again and again."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import Any

from .forks import Inconclusive, in_fork
from .reading import Fetch, Hashes, Reader

SAMPLES, MOST_EPOCHS = 8, 2


class LoopChanges:
    def __init__(self, notes: Path) -> None:
        """Its findings go to a file, since a short script is started again before they are read."""
        self._notes = notes
        self._batches: list[Any] = []
        self._last: Hashes | None = None
        self._epochs, self._seconds = 0, 0.0

    def start(self, reader: Reader, deadline: float) -> None:
        """Takes the first reading. Each later one may take three times as long, or a second."""
        began = time.monotonic()
        with contextlib.suppress(Inconclusive):
            self._batches, self._last = in_fork(lambda: self._read(reader), deadline, True)
            self._seconds = max(1.0, 3 * (time.monotonic() - began))

    def faults(self) -> list[str]:
        return sorted(set(self._notes.read_text().split())) if self._notes.exists() else []

    def is_started(self) -> bool:
        return self._last is not None

    def within_epoch(self, reader: Reader) -> None:
        self._look(reader, "loop_within_epoch")

    def new_epoch(self, reader: Reader) -> None:
        self._look(reader, "loop_between_epochs")
        self._epochs += self.is_started()

    def _look(self, reader: Reader, fault: str) -> None:
        if self._last is None or self._epochs >= MOST_EPOCHS:
            return
        try:
            _, now = in_fork(lambda: self._read(reader), time.monotonic() + self._seconds, True)
        except Inconclusive:
            self._epochs = MOST_EPOCHS  # a later change could not be dated
            return
        if any(self._last.get(field, hashes) != hashes for field, hashes in now.items()):
            with self._notes.open("a") as notes:
                notes.write(f"{fault}\n")
        self._last = now

    def _read(self, reader: Reader) -> tuple[list[Any], Hashes]:
        """Leaves out the fields that change by being read."""
        batches = self._batches or reader.choose(SAMPLES, 1)[0]
        first, again = reader.read([[Fetch(batches, 1)] * 2], in_process=True)[0]
        return batches, {field: hashes for field, hashes in first.items() if again[field] == hashes}
