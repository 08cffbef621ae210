"""Sums up a loader's batches into the reports that the tuner gets."""

from __future__ import annotations

import operator
import statistics
import time
from typing import Callable

from ..apply.advice import Outcome
from ..protocol import Report, Settings

LEAST_SECONDS = 0.1


class Meter:
    def __init__(self, send: Callable[[Report], None]) -> None:
        self._send = send
        self._all_seconds = 0.0
        self._settings, self._is_steady = Settings(workers=0, prefetch=0, added={}), False
        self._unsteady = 0
        self._asked = self._returned = time.perf_counter()
        self._clear()

    def _clear(self) -> None:
        self._loads: list[float] = []
        self._samples = self._validated = 0
        self._seconds = self._wait = self._long_wait = 0.0
        self._cpu = [-time.process_time(), 0.0, 0.0]

    def begin_epoch(self) -> None:
        """What the job did since the last one is not the loader's."""
        self.flush()
        self._asked = self._returned = time.perf_counter()

    def is_significant(self) -> bool:
        return self._all_seconds >= LEAST_SECONDS

    def asked(self) -> None:
        self._asked = time.perf_counter()

    def delivered(self, loaded: Outcome, samples: int, is_first: bool) -> None:
        settings = loaded.settings
        # The first batches of new workers are late, or have piled up.
        if is_first or settings != self._settings:
            self._unsteady = max(1, settings["workers"] * (1 if is_first else settings["prefetch"]))
        is_steady, self._unsteady = self._unsteady <= 0, self._unsteady - 1
        if (settings, is_steady) != (self._settings, self._is_steady):
            self.flush()
            self._settings, self._is_steady = settings, is_steady
        now = time.perf_counter()
        self._seconds += now - self._returned
        self._all_seconds += now - self._returned
        self._wait += now - self._asked
        # Even a batch that lies ready takes a while to come from its worker.
        self._long_wait += max(0, min(now, loaded.ready_at) - self._asked)
        self._cpu = list(map(operator.add, self._cpu, loaded.cpu))
        self._samples += samples
        self._validated += samples * loaded.is_validated
        self._loads.append(loaded.seconds)
        self._returned = now
        # Workers deliver in bursts, so only whole rounds have a true rate.
        if self._seconds >= LEAST_SECONDS and len(self._loads) % max(1, settings["workers"]) == 0:
            self.flush()

    def flush(self) -> None:
        if self._loads:
            self._send(
                Report(
                    event="report",
                    settings=self._settings,
                    steady=self._is_steady and not len(self._loads) % self._round(),
                    batches=len(self._loads),
                    samples=self._samples,
                    validated=self._validated,
                    caveat="",
                    seconds=self._seconds,
                    wait=self._wait,
                    long_wait=self._long_wait,
                    load=sum(self._loads),
                    typical_load=statistics.median_low(self._loads),
                    cpu=self._cpu[0] + time.process_time(),
                    pool_cpu=self._cpu[1],
                    kernel_cpu=self._cpu[2],
                )
            )
        self._clear()

    def _round(self) -> int:
        return max(1, self._settings["workers"])
