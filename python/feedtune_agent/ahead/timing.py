"""Finds out whether a loader's files are slow, by timing those of a few samples."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterable
from typing import Any, Callable

from ..cache.memo import sleeps
from . import readers
from .link import Findings
from .opening import Source

# A file is slow if the process sleeps this long until it has the first bytes.
SLOW_SECONDS, FIRST_BYTES = 0.001, 64 << 10
CONFIRMING_SAMPLES = 2


class Abandoned(BaseException):
    """It ends a sample whose files are known."""


def findings_of(path: bytes) -> Findings | None:
    """Returns None for a file that is not slow."""
    slept, cpu, began = sleeps(), time.thread_time(), time.perf_counter()
    if not stat.S_ISREG(os.stat(path).st_mode):
        return None
    with open(os.open(path, os.O_RDONLY), "rb", 0) as file:
        device = os.fstat(file.fileno()).st_dev
        file.read(FIRST_BYTES)
    seconds = time.perf_counter() - began - (time.thread_time() - cpu)
    is_slow = seconds > SLOW_SECONDS and sleeps() > slept
    return Findings((device,), os.fsdecode(os.path.dirname(path)), seconds) if is_slow else None


def _bytes_read() -> int:
    with contextlib.suppress(OSError), open(os.open("/proc/thread-self/io", os.O_RDONLY)) as file:
        return int(file.read().split()[1])
    return 0


class _Timer(Source):
    def __init__(self, ends_early: bool, seen: Callable[[], None]) -> None:
        self.slow: list[Findings] = []
        self.opens = self.last_slow = self.size = self.own_bytes = 0
        self._ends_early, self._seen = ends_early, seen

    def open(self, path: bytes) -> None:
        self.opens, before = self.opens + 1, _bytes_read()
        if found := findings_of(path):
            self.slow.append(found)
            self._seen()
            self.last_slow, self.size = self.opens, self.size + os.stat(path).st_size
            if self._ends_early and len(self.slow) == 1:
                raise Abandoned
        self.own_bytes += _bytes_read() - before


def _timed(load: Callable[[], Any], ends_early: bool, seen: Callable[[], None]) -> _Timer:
    timer = _Timer(ends_early, seen)
    with readers.reading_from(timer), contextlib.suppress(Exception, Abandoned):
        load()
    return timer


def learn(samples: Iterable[Callable[[], Any]], seen: Callable[[], None]) -> Findings | None:
    """Call it in a guarded fork. `seen` is called with each slow file."""
    loads, before = iter(samples), _bytes_read()
    first = _timed(next(loads, bool), False, seen)
    read, slow = _bytes_read() - before - first.own_bytes, first.slow
    for _, load in zip(range(CONFIRMING_SAMPLES), loads):
        if not slow or not (more := _timed(load, True, seen).slow):
            return None
        slow = [*slow, *more]
    if not slow:
        return None
    return Findings(
        devices=tuple({found.devices[0] for found in slow}),
        folder=os.path.commonpath([found.folder for found in slow]),
        seconds=sorted(found.seconds for found in slow)[(len(slow) - 1) // 2],
        files=first.last_slow,
        reads_whole=2 * read >= first.size,
    )
