"""Seeds and times each batch where it is loaded, so that no draw depends on who loads it."""

from __future__ import annotations

import hashlib
import operator
import os
import random
import struct
import sys
import time
from typing import Any, Callable, NamedTuple

Seeds = tuple[int, int, int]
_began = 0.0


def seeds_of(*parts: object) -> Seeds:
    """One for each global generator. NumPy and PyTorch would make the same numbers of one."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=20).digest()
    return struct.unpack("<QIQ", digest)


def begin(indices: Any, seeds: Seeds | None) -> Any:
    global _began
    if seeds is not None:
        random.seed(seeds[0])
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(seeds[1])
        sys.modules["torch"].default_generator.manual_seed(seeds[2])
    _began = time.perf_counter()
    return indices


class Task:
    """A worker unpickles this right before it loads the batch, and gets the bare indices."""

    def __init__(self, indices: Any, seeds: Seeds | None) -> None:
        self._arguments = indices, seeds

    def __reduce__(self) -> Any:
        return begin, self._arguments


class Loaded(NamedTuple):
    batch: Any
    seconds: float
    # A worker's seconds since its last batch: all, those of its other threads, and the kernel's.
    # Without workers they are 0, and part of the main process's.
    cpu: tuple[float, ...]
    # All of a machine's processes share this clock.
    ready_at: float


class TimedCollate:
    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self._collate = collate
        self._cpu: tuple[float, ...] = ()

    def __call__(self, samples: Any) -> Loaded:
        batch, total = self._collate(samples), time.process_time()
        last, self._cpu = self._cpu, (total, total - time.thread_time(), os.times().system)
        now = time.perf_counter()
        spent = tuple(map(operator.sub, self._cpu, last or self._cpu))
        return Loaded(batch, now - _began, spent, now)
