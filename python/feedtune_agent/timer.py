"""The one clock on a loader's batches."""

from __future__ import annotations

import time
from typing import Callable

from .protocol import BatchRow

clock = time.perf_counter_ns
# After this many rows, batches that follow closely share one. A loader that
# needs a microsecond for each would otherwise outrun the pipe.
EXACT_ROWS, LEAST_ROW_GAP_NS = 2048, 200_000
# A step that wrote a file counts as saving if it took this much longer than twice the last.
SAVING_NS = 20_000_000


class BatchTimer:
    """For each batch, call `arrived`, then `hand_over`, and `done` before asking for the next.

    The clock stands still from `pause` to `done`, and through a step that saves.
    """

    def __init__(
        self, record: Callable[[BatchRow], None], has_step: bool, sleep_ns: int, every_row: bool
    ) -> None:
        self._record, self._sleep_ns = record, sleep_ns
        # Without a step, what the agent does to a batch must not pass for one.
        self._has_step = has_step or sleep_ns > 0
        self._exact_rows = float("inf") if every_row else EXACT_ROWS
        self._origin = self._asked = self._arrived = clock()
        self._next_row_at = self._overslept = self._last_step = 0
        self._waited = self._samples = self.last_wait = 0
        self._in_step = False
        self.new_epoch = self.wrote = False
        self.paused_at = 0

    def arrived(self) -> None:
        self._arrived = now = clock()
        self.last_wait = now - self._asked
        self._waited += self.last_wait

    def hand_over(self, samples: int) -> None:
        """Starts the step, and sleeps through the part of it that is emulated."""
        self._samples += samples
        self._in_step, self.wrote = True, False
        if self._sleep_ns:
            # Sleeps run over, so each one is shortened by the excess of the last.
            due = self._sleep_ns - min(self._overslept, self._sleep_ns // 2)
            time.sleep(due / 1e9)
            self._overslept = clock() - self._arrived - due

    def done(self) -> None:
        now = self._arrived
        if self._has_step:
            now = clock()
            self._leave_out_pauses(now)
        self._asked = now
        if self._in_step and now >= self._next_row_at:
            self._record((now - self._origin, self._waited, self._samples, int(self.new_epoch)))
            self._waited, self._samples, self.new_epoch = 0, 0, False
            self._exact_rows -= 1
            if self._exact_rows < 0:
                self._next_row_at = now + LEAST_ROW_GAP_NS
        self._in_step = False

    def leave_out(self, nanoseconds: int) -> None:
        """For feedtune's own work, between the request for a batch and its arrival."""
        self._origin += nanoseconds
        self._asked += nanoseconds

    def pause(self) -> None:
        self.paused_at = clock()

    def _leave_out_pauses(self, now: int) -> None:
        began = self._arrived if self._in_step else self._asked
        step = max(0, (self.paused_at or now) - began)
        if self.wrote and self._last_step and step > 2 * self._last_step + SAVING_NS:
            step = self._last_step
        if self._in_step:
            self._last_step = step
        self._origin += now - began - step
        self.paused_at = 0
