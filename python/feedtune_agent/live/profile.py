"""Chooses the batches to profile, and sums their recordings up for the tuner."""

from __future__ import annotations

import time
from typing import Any

from ..measure.sampler import Recording
from ..measure.stages import Summary
from ..protocol import Profile

# Profiling takes this share of the job's time. The first batches may take these seconds beyond it.
TIME_SHARE, CREDIT_SECONDS = 0.005, 0.01
# The profiled thread loses about as much as the sampler's takes.
COST_FACTOR = 2
SENT_SECONDS = 0.5


class Profiling:
    def __init__(self) -> None:
        self._summary, self._sent, self._counted = Summary(False), 0.0, time.monotonic()
        self._credit, self._usual_cost = CREDIT_SECONDS, CREDIT_SECONDS / 4

    def takes_batch(self) -> bool:
        """A batch is charged beforehand, since its recording comes a whole queue later."""
        before, self._counted = self._counted, time.monotonic()
        self._credit = min(CREDIT_SECONDS, self._credit + TIME_SHARE * (self._counted - before))
        if is_taken := self._credit > 0:
            self._credit -= self._usual_cost
        return is_taken

    def add(self, recording: Recording, batch: Any, samples: int) -> None:
        began = time.thread_time()
        if not self._summary.samples:
            self._summary.add_batch(batch, samples)
        self._summary.add(recording)
        self._summary.samples += samples
        cost = COST_FACTOR * recording.cost + time.thread_time() - began + 1e-4
        self._usual_cost += (cost - self._usual_cost) / 2

    def take(self, is_last: bool) -> Profile | None:
        now = time.monotonic()
        if not self._summary.samples or not (is_last or now > self._sent + SENT_SECONDS):
            return None
        summary, self._summary, self._sent = self._summary, Summary(False), now
        return summary.profile()
