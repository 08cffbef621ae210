"""Sums up a loader's batches into the reports that the tuner gets."""

from __future__ import annotations

import operator
import statistics
import threading
import time
from collections import defaultdict
from typing import Callable, ClassVar

from ..apply.advice import Outcome
from ..protocol import Report, Settings
from .device import DeviceWatch

LEAST_SECONDS = 0.1
# A pass is reported whole, with its start, if it lasts this long or has this many rounds at most.
SHORT_SECONDS, SHORT_ROUNDS = 1, 3


class Meter:
    # The time that each thread has spent in any loader.
    _all_waits: ClassVar[dict[int, float]] = defaultdict(float)

    def __init__(self, send: Callable[[Report], None]) -> None:
        self._send, self._device = send, DeviceWatch()
        self._settings, self._is_steady = Settings(workers=0, prefetch=0, added={}), False
        self._unsteady = self._in_pass = self._pass_batches = self._passes = 0
        self._all_seconds = self._start = 0.0
        self._is_asked = self._is_open = self._was_brief = False
        self._counted = self._began = time.perf_counter()
        self._cpu_counted, self._waits_counted = time.process_time(), 0.0
        self._clear()

    def _clear(self) -> None:
        self._loads: list[float] = []
        self._samples = self._validated = 0
        self._seconds = self._wait = self._long_wait = self._others = self._starting = 0.0
        self._cpu, self._cache_saved, self._cache_stored = [0.0, 0.0, 0.0], 0.0, 0.0

    def _skip_to(self, now: float) -> None:
        self._counted, self._cpu_counted = now, time.process_time()
        self._waits_counted = self._all_waits[threading.get_ident()]

    def _count_step(self, now: float) -> None:
        waits = self._all_waits[threading.get_ident()] - self._waits_counted
        self._others += min(max(0, waits), now - self._counted)
        self._count(now)

    def _count_wait(self, now: float) -> float:
        seconds = now - self._counted
        self._all_waits[threading.get_ident()] += seconds
        self._wait += seconds
        self._count(now)
        return seconds

    def _count(self, now: float) -> None:
        self._seconds += now - self._counted
        self._all_seconds += now - self._counted
        self._cpu[0] += time.process_time() - self._cpu_counted
        self._skip_to(now)

    def begin_pass(self, length: int) -> None:
        """What the job did since the last is not the loader's, unless a pass is a single step."""
        now = time.perf_counter()
        if self._in_pass:
            self.end_pass()
        if self._pass_batches == 1 and not self._is_open:
            self._count_step(now)
        self._skip_to(now)
        self._began, self._is_open, self._passes = now, True, self._passes + 1
        self._pass_batches = self._pass_batches or length

    def started(self, began: float) -> None:
        """The pass's workers have been starting since then."""
        self._skip_to(max(began, self._counted) if self._pass_batches == 1 else began)
        seconds = self._count_wait(time.perf_counter())
        self._wait, self._seconds = self._wait - seconds, self._seconds - seconds
        self._start += seconds  # it belongs to the report of the first batch

    def end_pass(self) -> None:
        now = time.perf_counter()
        if self._is_asked:  # its workers have been stopping
            self._starting += self._count_wait(now)
        if self._in_pass:
            self._pass_batches, self._was_brief = self._in_pass, now - self._began < SHORT_SECONDS
        self._in_pass, self._is_asked, self._is_open = 0, False, False
        if self._seconds >= LEAST_SECONDS or not self._is_short():
            self.flush()

    def _is_short(self) -> bool:
        return self._was_brief or 0 < self._pass_batches <= SHORT_ROUNDS * self._settings["workers"]

    def is_significant(self) -> bool:
        return self._all_seconds >= LEAST_SECONDS

    def asked(self) -> None:
        self._is_asked = True
        self._count_step(time.perf_counter())
        self._device.asked()

    def delivered(self, loaded: Outcome, samples: int) -> None:
        settings, asked, workers = loaded.settings, self._counted, loaded.settings["workers"]
        is_first = not self._in_pass
        # The first batches of new workers are late, or have piled up.
        if settings != self._settings:
            self._unsteady = max(1, workers * (1 if is_first else settings["prefetch"]))
        elif is_first and not self._is_short():
            self._unsteady = max(1, workers)
        is_steady, self._unsteady = self._unsteady <= 0, self._unsteady - 1
        if (settings, is_steady) != (self._settings, self._is_steady):
            self.flush()
            self._settings, self._is_steady = settings, is_steady
        self._in_pass, self._is_asked = self._in_pass + 1, False
        now = time.perf_counter()
        wait = self._count_wait(now)
        self._device.delivered(wait)
        if is_first and workers:
            self._starting += wait + self._start
        else:  # even a batch that lies ready takes a while to come from its worker
            self._long_wait += max(0, min(now, loaded.ready_at) - asked) + self._start
        self._wait, self._seconds = self._wait + self._start, self._seconds + self._start
        self._start = 0
        self._cpu = list(map(operator.add, self._cpu, loaded.cpu))
        self._samples += samples
        self._cache_saved += loaded.cache.saved + loaded.ahead.saved
        self._cache_stored += loaded.cache.stored
        self._validated += samples * loaded.is_validated
        self._loads.append(loaded.seconds)
        # Workers deliver in bursts, so only whole rounds have a true rate.
        is_due = self._seconds >= (2 * SHORT_SECONDS if self._is_short() else LEAST_SECONDS)
        if is_due and self._has_whole_rounds():
            self.flush()

    def _has_whole_rounds(self) -> bool:
        return not len(self._loads) % max(1, self._settings["workers"])

    def flush(self) -> None:
        if self._loads:
            share = 1 - min(1, self._device.take_hidden() / max(self._wait, 1e-9))
            self._send(
                Report(
                    event="report",
                    settings=self._settings,
                    steady=self._is_steady and (self._is_short() or self._has_whole_rounds()),
                    batches=len(self._loads),
                    samples=self._samples,
                    validated=self._validated,
                    caveat="",
                    seconds=self._seconds,
                    wait=share * self._wait,
                    others=self._others,
                    starting=share * self._starting,
                    long_wait=share * self._long_wait,
                    pass_batches=self._pass_batches and max(self._pass_batches, self._in_pass),
                    pass_number=self._passes,
                    uncached="",
                    load=sum(self._loads),
                    typical_load=statistics.median_low(self._loads),
                    longest_load=max(self._loads),
                    cpu=self._cpu[0],
                    pool_cpu=self._cpu[1],
                    kernel_cpu=self._cpu[2],
                    cache_saved=self._cache_saved,
                    cache_stored=self._cache_stored,
                    cache_bytes=0,
                    read_ahead_files=0,
                )
            )
            self._clear()
