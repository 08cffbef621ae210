"""Reads the symptoms by which feedtune chooses extra knobs, in the course of each trial."""

from __future__ import annotations

import contextlib
import time
from typing import Any, NamedTuple

from ..protocol import Symptoms

# All workers do the same, so a few stand for the rest.
MOST_WORKERS = 4
LEAST_TICKS, LOOK_NS = 8, 100_000_000


class Ticks(NamedTuple):
    """Of CPU time."""

    total: int
    kernel: int
    first_thread: int


def _ticks_in(path: str) -> tuple[int, int]:
    with open(path, "rb") as file:
        user, kernel = file.read().rpartition(b")")[2].split()[11:13]
    return int(user) + int(kernel), int(kernel)


def ticks_of(pids: list[int]) -> dict[int, Ticks]:
    found = {}
    for pid in pids[:MOST_WORKERS]:
        with contextlib.suppress(OSError, ValueError):
            own, _ = _ticks_in(f"/proc/{pid}/task/{pid}/stat")
            found[pid] = Ticks(*_ticks_in(f"/proc/{pid}/stat"), own)
    return found


class WorkerWatch:
    """Call `begin` at each epoch's first batch, and `waited` at the others."""

    def __init__(self) -> None:
        self._first: dict[int, Ticks] = {}
        self._last: dict[int, Ticks] = {}
        self._next_look = LOOK_NS
        # The loop has been idle for a part of its wait, and has received batches in the rest.
        self._waited_ns = self._idle_ns = self._polled_ns = 0

    def begin(self, pids: list[int], queue: Any) -> None:
        """`queue` is the one in which the loop waits for its workers, or None."""
        if not self._last:
            self._first = ticks_of(pids)
        self._polled_ns = 0
        if queue is not None:
            poll = queue._reader.poll

            def timed(timeout: float = 0) -> Any:
                began = time.perf_counter_ns()
                is_ready = poll(timeout)
                self._polled_ns += time.perf_counter_ns() - began
                return is_ready

            queue._poll = timed

    def waited(self, nanoseconds: int) -> None:
        self._waited_ns += nanoseconds
        self._idle_ns, self._polled_ns = self._idle_ns + self._polled_ns, 0
        if self._first and self._waited_ns > self._next_look:  # they may end with a short epoch
            self._next_look = 2 * self._waited_ns + LOOK_NS
            self._last.update(ticks_of(list(self._first)))

    def has_waited(self) -> bool:
        return self._waited_ns > LOOK_NS

    def symptoms(self) -> Symptoms:
        self._last.update(ticks_of(list(self._first)))
        total, kernel, first_thread = (
            sum(last[i] - self._first[pid][i] for pid, last in self._last.items()) for i in range(3)
        )
        is_known = total >= LEAST_TICKS
        return Symptoms(
            pool_share=max(0, total - first_thread) / total if is_known else 0.0,
            kernel_share=kernel / total if is_known else 0.0,
            receiving_share=max(0.0, 1 - self._idle_ns / self._waited_ns) if self._idle_ns else 0.0,
            slow_files=False,
            at_most_depth=False,
        )
