"""Makes forked workers meet at the file positions that they share."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import os
import sys
import time
from types import FrameType
from typing import Any

from .forks import Offsets

# A worker is slowed for this many calls.
WATCHED_CALLS = 100_000
DESCRIPTORS = 1 << 16


class Races:
    """This holds for every later fork, so make one only in a copy of the process."""

    def __init__(self) -> None:
        self._offsets = Offsets()
        self._was_widened = mmap.mmap(-1, DESCRIPTORS)
        os.register_at_fork(after_in_child=self._pause_after_seeks)

    def _pause_after_seeks(self) -> None:
        """Gives another worker the time to move a position, which it rarely has by chance."""
        calls = itertools.count()

        def watch(frame: FrameType, event: str, function: Any) -> None:
            if event == "c_return" and getattr(function, "__name__", "") in ("seek", "lseek"):
                self._note_seek(function)
                time.sleep(0.001)
            if next(calls) > WATCHED_CALLS:
                sys.setprofile(None)

        sys.setprofile(watch)

    def _note_seek(self, function: Any) -> None:
        if function is os.lseek:  # its descriptor cannot be seen
            self._was_widened[:] = b"\1" * DESCRIPTORS
        with contextlib.suppress(Exception):  # what seeks need not be a file
            self._was_widened[function.__self__.fileno() % DESCRIPTORS] = 1

    def in_native_code(self) -> bool:
        """Whether workers moved a shared position where they could not be paused.

        Such a race spoils a sample now and then, which is too rare for a short reading to see.
        """
        return any(not self._was_widened[fd % DESCRIPTORS] for fd in self._offsets.moved())
