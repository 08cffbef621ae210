"""Feeds a script's training loop from the trial's loader, and times it."""

from __future__ import annotations

import atexit
import contextlib
import copy
import functools
import itertools
import os
import signal
import sys
import threading
import time
from typing import Any, Callable, NoReturn

import torch

from . import errors, facts, payload, settings
from .channel import Channel, Message
from .counting import Counter
from .profiler import PROFILER
from .repeats import Repeats
from .sharding import ShardingWatch
from .survey import run_survey

clock = time.perf_counter_ns
# A step that wrote a file counts as saving if it took this much longer than twice the last.
SAVING_NS = 20_000_000


class Feed:
    def __init__(
        self, channel: Channel, iterate: Callable[[Any], Any], sharding: ShardingWatch
    ) -> None:
        self.channel, self.iterate, self.sharding = channel, iterate, sharding
        self.surveying = False
        self.trial: Timing | None = None
        self.pid = os.getpid()
        self.device = DeviceFence()
        # Ranks agree on the number of batches after which they switch.
        self.agreement = threading.Condition()
        self.fetched = 0
        self.held = False
        self.stop_at: int | None = None
        channel.handlers.update(hold=self._hold, stop=self._stop)
        channel.on_tick = self._tick
        sys.addaudithook(self._audit)
        atexit.register(self._exit)

    def fetch(self, loader: Any, ends_with_data: bool) -> Any:
        self.device.catch_up()
        if self.trial is not None:
            self.trial.end_step()
        with self.agreement:
            self.agreement.wait_for(lambda: not self.held)
            switch = self.fetched == self.stop_at
            if switch:
                self.stop_at = None
            else:
                self.fetched += 1
        if switch or self.trial is None:
            self._next_trial(loader)
            self.fetched += switch
        assert self.trial is not None
        try:
            return self.trial.fetch(ends_with_data)
        except errors.UsageError as error:
            self._fail(error)

    def _next_trial(self, loader: Any) -> None:
        if self.trial is not None:
            doubt, prints = self.trial.counter.doubt, self.trial.repeats.summary()
            PROFILER.stop()
            self.trial = None  # that ends its workers
            self.channel.send("stopped", doubt=doubt, fingerprints=prints)
        while (command := self.channel.receive())["op"] == "survey":
            self.surveying = True
            build = functools.partial(settings.changed_copy, loader, command["arguments"])
            run_survey(self.channel, build, command)
        try:
            twin = settings.changed_copy(loader, command["arguments"])
        except Exception as error:
            self._fail(error)
        self.channel.send("loader", **facts.of_loader(twin))
        self.device.drain()
        if "batch_size" in command["arguments"]:
            payload.release_gpu_cache()
        own_size = settings.read(loader).get("batch_size")
        PROFILER.start(command.get("profile", ""))

        def begin() -> Any:
            batches = self.iterate(twin)
            # The step may change a batch, such as by taking its labels out.
            return map(copy.copy, itertools.repeat(next(batches))) if command["cached"] else batches

        self.trial = Timing(
            self.channel, begin, command, own_size, Repeats(twin, command, self.sharding)
        )

    def _fail(self, error: Exception) -> NoReturn:
        """Raises nothing into the script, whose `finally` blocks would save a checkpoint."""
        self.channel.send("failed", **errors.describe(error, "rebuilding the loader"))
        while True:
            self.channel.receive()

    def pause(self) -> None:
        if self.trial is not None and self.trial.paused_at is None and os.getpid() == self.pid:
            self.device.drain()
            self.trial.pause()

    def stepped(self) -> None:
        # A library that reads one batch ahead takes its last step after the epoch has ended.
        if self.trial is not None and self.trial.paused_at is not None:
            self.trial.paused_at = clock()

    def _exit(self) -> None:
        """Python waits for its workers, which must not be standing still then."""
        if self.trial is not None and os.getpid() == self.pid:
            self.trial.end_step()
            self.channel.flush()

    def _hold(self, command: Message) -> None:
        with self.agreement:
            self.held = True
            self.channel.send("held", fetched=self.fetched)

    def _stop(self, command: Message) -> None:
        with self.agreement:
            self.held, self.stop_at = False, command["at"]
            self.agreement.notify_all()

    def _tick(self) -> None:
        trial = self.trial
        if trial is not None and trial.paused_at is not None:
            self.channel.send("paused")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.trial is not None and arguments[2] & os.O_ACCMODE:
            self.trial.wrote = True


class Timing:
    """One trial. Its clock stands still during validation and saving, and so do its workers."""

    def __init__(
        self,
        channel: Channel,
        begin: Callable[[], Any],
        command: Message,
        own_size: int | None,
        repeats: Repeats,
    ) -> None:
        self.repeats = repeats
        self.channel, self.begin, self.own_size = channel, begin, own_size
        size = command["batch_size"] or own_size
        self.counter = Counter(size, command["count_by"], command["samples_per_batch"])
        self.step_ns, self.overslept = command["step_ns"], 0
        self.iterator: Any = None
        self.origin = self.arrived = clock()
        self.pending: tuple[int, int, int] | None = None
        self.epochs = self.last_step = 0
        self.paused_at: int | None = None
        self.wrote = False

    def fetch(self, ends_with_data: bool) -> Any:
        asked, restarted = clock(), False
        while True:
            if self.iterator is None:
                self.iterator, restarted = self.begin(), True
                self.epochs += 1
            try:
                batch = next(self.iterator)
                break
            except StopIteration:
                self.iterator = None
                if ends_with_data or restarted:
                    self.pause()
                    raise
        self.arrived = clock()
        samples = self.counter.count(batch)
        if restarted and self.epochs == 1:
            payload.report(self.channel, batch)
        if self.repeats.wanted and self.epochs == 1:
            self.repeats.add(batch, samples, self.counter)
        if restarted and samples == self.own_size and self.counter.expected != self.own_size:
            raise settings.CANNOT_RESIZE
        self.pending = self.arrived - asked, samples, int(restarted and self.epochs > 1)
        self.wrote = False
        if self.step_ns:
            # Sleeps run over, so each one is shortened by the excess of the last.
            due = self.step_ns - min(self.overslept, self.step_ns // 2)
            time.sleep(due / 1e9)
            self.overslept = clock() - self.arrived - due
        return batch

    def end_step(self) -> None:
        now = clock()
        step = max(0, (self.paused_at or now) - self.arrived)
        if self.wrote and self.last_step and step > 2 * self.last_step + SAVING_NS:
            step = self.last_step
        if self.paused_at is not None:
            self.paused_at = None
            self._signal_workers(signal.SIGCONT)
        self.origin += now - self.arrived - step
        if self.pending is not None:
            self.channel.batches.append((now - self.origin, *self.pending))
            self.last_step = step
        self.pending, self.arrived = None, now

    def pause(self) -> None:
        self.paused_at = clock()
        self._signal_workers(signal.SIGSTOP)  # or the batches that pile up would count as speed

    def _signal_workers(self, number: int) -> None:
        for worker in getattr(self.iterator, "_workers", ()):
            if worker.is_alive():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(worker.pid, number)


class DeviceFence:
    """Keeps the loop at most one step ahead of the GPU, so that the clock follows real work.

    Waiting for the latest step would also work, but would take away the overlap of
    loading and computing that the real job has.
    """

    def __init__(self) -> None:
        self.behind: Any = None

    def catch_up(self) -> None:
        cuda: Any = torch.cuda
        if cuda.is_initialized():
            latest = cuda.Event()
            latest.record()
            if self.behind is not None:
                self.behind.synchronize()
            self.behind = latest

    def drain(self) -> None:
        cuda: Any = torch.cuda
        if cuda.is_initialized():
            cuda.synchronize()
