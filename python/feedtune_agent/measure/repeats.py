"""Counts how many of a trial's first samples are distinct, which shows workers that overlap."""

from __future__ import annotations

import time
from typing import Any

from .. import loaders
from ..protocol import Fingerprints, Run
from . import samples
from .counting import Counter
from .sharding import ShardingWatch

MOST_SAMPLES, MOST_PER_BATCH = 4096, 64
# After the first rounds, which are not measured, it goes on only while it is this cheap.
MOST_TIME_SHARE = 0.005


class Repeats:
    def __init__(self, loader: Any, command: Run, sharding: ShardingWatch | None) -> None:
        self.is_stream = loaders.adapter_for(loader).is_stream(loader)
        self.unsharded = False
        self.wanted = command["workers"] is not None and self.is_stream is not False
        self.loader, self._sharding = loader, sharding
        self._free_batches = MOST_SAMPLES if command["audit"] else 2 * (command["workers"] or 0) + 4
        self._fields: list[str] | None = None
        self._hashes: list[tuple[int, ...]] = []
        self._began, self._spent = time.perf_counter(), 0.0

    def add(self, batch: Any, count: int, counter: Counter) -> None:
        began = time.perf_counter()
        try:
            columns = samples.columns_of(batch, count, counter)
            hashes = {
                name: samples.hashes_of(column[:MOST_PER_BATCH]) for name, column in columns.items()
            }
        except Exception:  # a kind of batch that we do not know gives no evidence
            self.wanted = False
            return
        if self._fields is None:
            self._fields = self._choose_fields(hashes)
        self._hashes += zip(*(hashes[name] for name in self._fields or hashes if name in hashes))
        self._free_batches -= 1
        self._spent += time.perf_counter() - began
        is_cheap = self._spent < MOST_TIME_SHARE * (began - self._began)
        self.wanted = len(self._hashes) < MOST_SAMPLES and (self._free_batches > 0 or is_cheap)

    def _choose_fields(self, hashes: dict[str, list[int]]) -> list[str]:
        """Where a stream cannot know its worker, ids show the copies that augmentation hides."""
        if self.is_stream and self._sharding:
            self.unsharded = self._sharding.is_blind(self.loader)
        ids = [
            name
            for name, column in hashes.items()
            if all(map(samples.is_number, column)) and len(set(column)) == len(column) > 1
        ]
        return ids if self.unsharded else []

    def summary(self) -> Fingerprints:
        return {
            "samples": len(self._hashes),
            "distinct": len(set(self._hashes)),
            "unsharded": self.unsharded,
        }
