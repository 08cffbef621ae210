"""Tells whether a loader keeps its loop waiting."""

from __future__ import annotations

import math
import time

# The share is of the loop's latest seconds, and of the last number at least.
STARVED_SHARE, LATEST_SECONDS, LEAST_SECONDS = 0.1, 30, 1


class Starving:
    def __init__(self) -> None:
        self._wait = self._seconds = self._start = self.step = 0.0
        self.pass_begun()

    def pass_begun(self) -> None:
        self.began = self._asked = self.delivered_at = time.perf_counter()
        self.batches = 0

    def asked(self) -> None:
        self._asked = time.perf_counter()

    def delivered(self, load_seconds: float) -> None:
        now, self.step = time.perf_counter(), self._asked - self.delivered_at
        # What a ready batch takes to arrive is no wait that faster loading could end.
        wait = min(now - self._asked, load_seconds)
        if self.batches:
            self._count(wait, now - self.delivered_at)
        else:
            self._start = wait
        self.batches, self.delivered_at = self.batches + 1, now

    def pass_ended(self) -> None:
        """Even a job that is fed waits for its first batch, so that counts only with the pass."""
        self._count(self._start, self._start)
        self._start = 0

    def _count(self, wait: float, seconds: float) -> None:
        kept = math.exp(-seconds / LATEST_SECONDS)
        self._wait, self._seconds = kept * self._wait + wait, kept * self._seconds + seconds

    def is_starved(self) -> bool:
        return self.waits(STARVED_SHARE)

    def waits(self, share: float) -> bool:
        return self._wait > share * max(LEAST_SECONDS, self._seconds)
