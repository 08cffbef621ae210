"""Draws the batches of one configuration, for a factory's loop or for a script's own."""

from __future__ import annotations

import contextlib
import copy
import gc
import itertools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, Callable

from . import loaders
from .channel import Channel
from .equivalence.evidence import Evidence
from .loaders import torch_workers
from .measure import epochs, gpu, payload
from .measure.counting import Counter
from .measure.profiler import PROFILER
from .measure.repeats import Repeats
from .measure.sharding import ShardingWatch
from .measure.workers import WorkerWatch
from .protocol import Built, Comparison, Run, Symptoms
from .timer import BatchTimer, clock

SLOW_WAIT_NS = 1_000_000_000


class Trial:
    def __init__(
        self,
        channel: Channel,
        command: Run,
        build: Callable[[], Any],
        iterate: Callable[[Any], Iterator[Any]],
        sharding: ShardingWatch,
        evidence: Evidence,
        has_step: bool,
        step_batches: int = 1,
        pass_limit: int = 0,
    ) -> None:
        """With a `pass_limit`, the job leaves each pass after that many batches."""
        self.pass_limit, self._in_pass = pass_limit, 0
        self._channel, self._command, self._build, self._iterate = channel, command, build, iterate
        self._evidence = evidence if command["compares"] else None
        self._other_processes = set(multiprocessing.active_children())
        gpu.forget_peaks()
        gpu.release_pinned_memory()
        began = clock()
        self._loader = build()
        factory_ns = clock() - began
        self._adapter = loaders.adapter_for(self._loader)
        facts = self._adapter.describe(self._loader)
        if pass_limit and (size := self._adapter.knobs(self._loader).get("batch_size")):
            facts["epoch_samples"] = pass_limit * size
        channel.send(
            Built(event="built", factory_ns=factory_ns, facts=facts, step_batches=step_batches)
        )
        self._adapter.reshuffle(self._loader, command["seed"])
        self.cache = epochs.begin(self._loader, command["cache"])
        self.counter = Counter.of(command, facts)
        # A worker that is not forked may lack the agent, and then asks for its number unseen.
        is_watched = facts["forks_workers"] or not command["workers"] or sharding.is_everywhere
        self.repeats = Repeats(self._loader, command, sharding if is_watched else None)
        self._batches: Iterator[Any] | None = None
        self.epochs = self.first_samples = self.samples = self._delivered = 0
        self._is_slow = False
        self._workers = WorkerWatch()
        self._new_processes: set[Any] = set()
        PROFILER.start(command["profile"])
        self.timer = BatchTimer(
            channel.batches.append, has_step, command["step_ns"], every_row=command["lockstep"]
        )

    def fetch(self, ends_with_data: bool = False) -> Any:
        """Goes on into the next epoch, unless told otherwise. An empty one raises StopIteration."""
        if self.epochs or self._evidence is None:
            batch, is_first = self._next(ends_with_data)
        else:
            began = clock()
            with self._evidence.starting(self._loader, self._command):
                self.timer.leave_out(clock() - began)
                batch, is_first = self._next(ends_with_data)
        if is_first and self._evidence is not None and self._evidence.loop is not None:
            began = clock()
            self._evidence.loop.pass_begun()
            self.timer.leave_out(clock() - began)
        self.timer.arrived()
        self.samples = samples = self.counter.count(batch)
        self._delivered += samples
        PROFILER.delivered(batch, samples)
        if is_first:
            pids = self._adapter.worker_pids(self._batches)
            self._workers.begin(pids, torch_workers.queue_of(self._batches))
        else:
            self._workers.waited(self.timer.last_wait)
        if is_first and threading.current_thread() is threading.main_thread():
            self._new_processes |= set(multiprocessing.active_children()) - self._earlier
        if self.epochs == 1:
            if is_first:
                self.first_samples, self._is_slow = samples, self.timer.last_wait > SLOW_WAIT_NS
                payload.report(self._channel, batch)
            if self.repeats.wanted:
                self.repeats.add(batch, samples, self.counter)
        elif is_first:
            self.timer.new_epoch = True
        self.timer.hand_over(samples)
        return batch

    def _next(self, ends_with_data: bool) -> tuple[Any, bool]:
        """Also says whether the batch is the first of its epoch."""
        if self.cache is None:
            return self._next_of_epoch(ends_with_data)
        with self.cache.fetching():
            return self._next_of_epoch(ends_with_data)

    def _next_of_epoch(self, ends_with_data: bool) -> tuple[Any, bool]:
        is_first = False
        if 0 < self.pass_limit <= self._in_pass and not self._command["cached"]:
            self._batches = None
        while True:
            if self._batches is None:
                self._batches, is_first, self._in_pass = self._begin_epoch(), True, 0
            self._in_pass += 1
            try:
                return next(self._batches), is_first
            except StopIteration:
                self._batches = None
                if ends_with_data or is_first:
                    raise

    def _begin_epoch(self) -> Iterator[Any]:
        if self.epochs and isinstance(self._loader, Iterator):  # it can be read only once
            self._loader = self._build()
        self.epochs += 1
        self._earlier = set(multiprocessing.active_children())
        self._new_processes &= self._earlier
        batches = self._iterate(self._loader)
        if self._command["cached"]:  # the step may change a batch, such as by taking its labels out
            return map(copy.copy, itertools.repeat(next(batches)))
        return batches

    def pause(self) -> None:
        """Stops the workers too, or the batches that pile up would count as speed."""
        self.timer.pause()
        self._signal_workers(signal.SIGSTOP)

    def end_step(self) -> None:
        if self.timer.paused_at:
            self._signal_workers(signal.SIGCONT)
        self.timer.done()

    def _signal_workers(self, number: int) -> None:
        """An iterator that hides its workers has started them by its first batch."""
        started = (process.pid for process in self._new_processes if process.is_alive())
        for pid in self._adapter.worker_pids(self._batches) or started:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def linger(self, is_stopping: Callable[[], bool]) -> None:
        """Gives feedtune a moment to end the trial, before a long wait in which it could not."""
        workers = self._command["workers"]
        if self.timer.last_wait < SLOW_WAIT_NS or workers is None or workers > 1:
            return
        if workers == 0:  # a worker loads on meanwhile, so that this is part of the wait for it
            self.timer.pause()
        self._channel.flush()
        end = clock() + SLOW_WAIT_NS // 4
        while clock() < end and not is_stopping():
            time.sleep(0.01)
        if workers == 0:
            self.timer.done()

    def symptoms(self) -> Symptoms:
        symptoms, reading = self._workers.symptoms(), self.cache and self.cache.reading
        symptoms["at_most_depth"] = bool(reading and 0 < reading.most_depth <= reading.depth)
        if self._command["times_files"] and self._workers.has_waited():
            symptoms["slow_files"] = epochs.has_slow_files(self._loader)
        return symptoms

    def comparison(self) -> Comparison | None:
        """Call it once, when the trial has ended."""
        return self._evidence.end_trial(self._delivered) if self._evidence else None

    def stop_workers(self) -> None:
        self._adapter.stop_workers(self._loader)

    def close(self) -> None:
        """Dropping the last references ends a loader's workers."""
        PROFILER.stop()
        self._new_processes, self._earlier = set(), set()
        with torch_workers.hurrying() if self._is_slow else contextlib.nullcontext():
            self._adapter.close(self._batches)
            self._batches = self._loader = self.repeats.loader = None
        if set(multiprocessing.active_children()) - self._other_processes:
            gc.collect()  # slow with torch imported, so only when a cycle holds workers
