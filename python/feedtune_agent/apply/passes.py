"""Follows one pass of one of PyTorch's iterators, in the job's main process."""

from __future__ import annotations

import itertools
import os
import time
import weakref
from collections import deque
from multiprocessing.process import BaseProcess
from typing import Any

from .. import failsafe
from ..failsafe import Refused
from ..protocol import Config
from . import forking, headroom, stream, transport
from .advice import Advice, Outcome, Plan
from .forecast import Forecast
from .speculator import DRAWS_EXACTLY, Load
from .tuning import PASS_ENDED, Tuning

# The job waits this long for the prediction of its next batch.
FORECAST_SECONDS = 0.25
_numbers = itertools.count()
by_number: weakref.WeakValueDictionary[int, Pass] = weakref.WeakValueDictionary()


class Pass(failsafe.Closing):
    def __init__(self, tuning: Tuning, iterator: Any, loader: Any) -> None:
        self.pid, self._position = os.getpid(), 0
        self._forecast: Forecast | None = None
        self.tuning, self._state = tuning, tuning.state_of(loader)
        self._iterator = weakref.ref(iterator)
        self._number, self._forecast_number = next(_numbers), 0
        self._attempt = -1
        # The job's own workers take its batches in turn. Each has heard of those up to a position.
        self._lanes = max(1, iterator._num_workers)
        self._told = [0] * self._lanes
        self._advice: Advice | None = None
        self._sizes: deque[int] = deque()
        self._outcomes: deque[Outcome] = deque()
        by_number[self._number] = self
        tuning.begin_pass(loader)
        self._window = tuning.reading.window(iterator, self._number)
        self.owner = self.pid

    def _close(self) -> None:
        if self._window is not None:
            self._window.close()
        if failsafe.failure or not self._position:
            return
        if self._window is not None:
            self._window.judge()
        self._end_forecast()
        self._state.speculator.idle()
        if self._attempt == self.tuning.backoff.attempt:
            self.tuning.end_attempt(PASS_ENDED)
        self.tuning.end_pass()

    def advise(self, indices: Any) -> Advice | None:
        """Call it with each batch that the sampler gives. Returns what its own worker must hear."""
        iterator, position, settings = self._iterator(), self._position, self.tuning.wanted
        assert iterator is not None
        self._position += 1
        self._sizes.append(
            len(indices) if iterator._auto_collation and type(indices) is list else 0
        )
        is_stream, has_workers = iterator._dataset_kind != 0, iterator._num_workers > 0
        if has_workers and not position:
            self._reaches_workers = _reaches_workers(iterator)
        if has_workers and not self._reaches_workers:
            self._window = None
            return None
        plan = None if is_stream else self._plan(iterator, position, indices)
        is_limited = settings["workers"] < iterator._num_workers
        slot = f"{self.pid}-{self._number}-{position % settings['workers']}" if is_limited else ""
        is_exact, attempt = self.tuning.is_exact, self.tuning.backoff.attempt
        caching = self.tuning.caching
        imports = tuple(caching.imports) if plan and position < self._lanes else ()
        cache = caching.use(), is_exact or caching.watches_draws(), caching.takes_rows, imports
        ticket = self._window.ticket_for(indices) if self._window else None
        more = ticket, self.tuning.takes_profile(), caching.seeks_draw()
        self._advice = Advice(
            self._number, position, is_exact, slot, settings, attempt, plan, *cache, *more
        )
        return self._advice if has_workers else None

    def _plan(self, iterator: Any, position: int, indices: Any) -> Plan | None:
        tuning, backoff = self.tuning, self.tuning.backoff
        workers, knobs = (0, {}) if tuning.wanted == tuning.own else tuning.share_of(tuning.wanted)
        # Only a guarded worker can show that loading a sample has no effect.
        is_for_cache = not workers and tuning.caching.is_of_samples()
        if workers and tuning.always_draws():
            workers = 0
            tuning.end_attempt(DRAWS_EXACTLY)
        if not (workers or is_for_cache) or not tuning.may_work_ahead():
            self._end_forecast()
            return None
        if is_for_cache:
            self._end_forecast()
            return self._plan_of(1, knobs, {})._replace(forecast=-1, is_for_cache=True)
        workers = 1 if backoff.is_doubtful() else workers
        began, lane = time.perf_counter(), position % self._lanes
        last = position + self._lanes * workers * tuning.wanted["prefetch"]
        try:
            forecast = self._forecast_from(iterator, position, indices)
        except (Refused, OSError) as reason:
            if failsafe.is_the_jobs(reason):
                raise
            self._end_forecast()
            backoff.cost += time.perf_counter() - began
            tuning.caveat = tuning.caveat or failsafe.reason_of(reason)
            tuning.end_attempt(failsafe.reason_of(reason))
            return None
        is_new = self._told[lane] <= position
        forecast.read_until(last if is_new else position + self._lanes, FORECAST_SECONDS)
        forecast.read_until(last, 0)
        unheard = range(max(position, self._told[lane]) + self._lanes, last + 1, self._lanes)
        upcoming = {p: forecast.batches[p] for p in unheard if p in forecast.batches}
        self._told[lane] = max(upcoming, default=self._told[lane])
        backoff.cost += time.perf_counter() - began
        return self._plan_of(workers, knobs, upcoming)

    def _plan_of(self, workers: int, knobs: Config, upcoming: dict[int, bytes]) -> Plan:
        self._attempt, is_proven = self.tuning.backoff.attempt, self._state.proven == knobs
        audits, keeps_threads = is_proven and self.tuning.takes_audit(), self._state.keeps_threads
        number, longest = self._forecast_number, self._state.longest
        return Plan(workers, knobs, number, upcoming, is_proven, audits, keeps_threads, longest)

    def _forecast_from(self, iterator: Any, position: int, indices: Any) -> Forecast:
        """Returns one that has predicted this batch, or that begins after it."""
        if self._forecast is not None:
            if self._forecast.batches.pop(position, None) == _packed(indices):
                return self._forecast
            raise Refused(
                self._forecast.failure or "its sampler's next batches cannot be predicted"
            )
        _packed(indices)
        if obstacle := forking.obstacle() or headroom.lack_of_descriptors():
            raise Refused(obstacle)
        self._forecast = Forecast(iterator._sampler_iter, position + 1)
        self._forecast_number, self._told = next(_numbers), [0] * self._lanes
        return self._forecast

    def _end_forecast(self) -> None:
        if self._forecast is not None:
            self._forecast.close()
            self._forecast = None

    def fetch(self, load: Load, fetcher: Any, indices: Any) -> Any:
        """For a job that loads in its main process."""
        advice, self._advice = self._advice, None
        if advice is None:
            return load(fetcher, indices)
        if hasattr(fetcher, "dataset_iter"):
            noted = Outcome(advice.settings)
            load = stream.with_extras(load, advice, noted)
            batch, outcome = self._state.stream.fetch(load, fetcher, indices, advice, self.tuning)
            outcome.ahead, outcome.recording = noted.ahead, noted.recording
            outcome.cache.add(noted.cache)
        else:
            batch, outcome = self._state.speculator.fetch(load, fetcher, indices, advice)
        self._outcomes.append(outcome)
        return batch

    def asked(self) -> None:
        self.tuning.ask()
        if self._window is not None:
            self._window.asked(self._iterator())

    def hear(self, outcome: Outcome) -> None:
        """It may be called from PyTorch's thread for pinning."""
        self._outcomes.append(outcome)

    def delivered(self, batch: Any) -> None:
        samples = self._sizes.popleft() if self._sizes else 0
        outcome = self._outcomes.popleft() if self._outcomes else Outcome(self.tuning.own)
        self.tuning.note(outcome, self._state)
        if self._window is not None:
            self._window.delivered(outcome)
        self.tuning.delivered(outcome, batch, samples)


def _packed(indices: Any) -> bytes:
    try:
        return transport.pack_indices(indices)
    except Exception as error:
        if failsafe.is_the_jobs(error):
            raise
        raise Refused("what its sampler gives cannot be pickled") from None


def _reaches_workers(iterator: Any) -> bool:
    """Advice travels in the pickled indices. A library may use threads, or read them itself."""
    is_known = type(iterator)._try_put_index.__module__.startswith(("torch.", "torchdata."))
    return is_known and all(isinstance(worker, BaseProcess) for worker in iterator._workers)
