"""Feeds a script's own training loop from the loader of each trial in turn."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
import weakref
from collections.abc import Iterator
from typing import Any, Callable, NoReturn

from .. import errors, loaders
from ..channel import Channel
from ..equivalence.evidence import Evidence
from ..loaders.pytorch import CANNOT_RESIZE
from ..measure import gpu
from ..measure.sharding import ShardingWatch
from ..protocol import Compare, Comparison, Paused, Run, Survey
from ..runner import Runner
from ..timer import clock
from ..trial import Trial
from .device import DeviceFence


class ScriptRunner(Runner):
    def __init__(
        self,
        channel: Channel,
        iterate: Callable[[Any], Iterator[Any]],
        sharding: ShardingWatch,
        evidence: Evidence,
    ) -> None:
        super().__init__(channel)
        self.iterate, self.sharding = iterate, sharding
        self.trial: Trial | None = None
        assert evidence.loop is not None
        self.evidence, self._loop = evidence, evidence.loop
        # The script's own loader, while feedtune's commands are served.
        self.loader: Any = None
        self.pid = os.getpid()
        self.step_batches, self.pass_limit = 1, 0
        # It gets each batch's samples, and the seconds of the job's own pause before it.
        self.on_batch: Callable[[int, float], None] = lambda samples, paused: None
        self._paused_ns, self._is_supply = 0, False
        self._last_loader: Callable[[], Any] = lambda: None
        self.device = DeviceFence()
        gc.collect()  # the one that the imports have made due would spoil a probe
        channel.on_tick = self._tick
        sys.addaudithook(self._audit)
        atexit.register(self._exit)

    def fetch(self, loader: Any, ends_with_data: bool) -> Any:
        self.device.catch_up()
        self._loop.after_step()
        if self.trial is not None:
            self.trial.pass_limit = self.pass_limit
            self._paused_ns += self.trial.timer.paused_at and clock() - self.trial.timer.paused_at
            if self._last_loader() is not loader:  # the job's workers would end with their loader
                self.trial.stop_workers()
            self.on_batch(self.trial.samples, self._paused_ns / 1e9)
            self.trial.samples = self._paused_ns = 0
            self.trial.end_step()
            self.trial.linger(self.stop_signal.is_held)
        self._last_loader = weakref.ref(loader)
        try:
            if self.stop_signal.allows_fetch() and self.trial is not None:
                return self.trial.fetch(ends_with_data)
            batch = self._switch_trial(loader)
            while self._is_supply:
                self._drain_trial()
                batch = self._switch_trial(loader)
            self._loop.before_step(loader)
            return batch
        except StopIteration:
            self.epoch_edge(is_start=False)
            raise
        except errors.UsageError as error:
            self.fail(error)

    def _drain_trial(self) -> None:
        """Takes the batches as fast as they come, while the script waits for its next one."""
        assert self.trial is not None
        try:
            self.trial.timer.done()
            while self.stop_signal.allows_fetch():
                self.trial.fetch()
                self.trial.timer.done()
        except Exception as error:
            self.fail(error, "the loader")

    def _switch_trial(self, loader: Any) -> Any:
        """Returns the first batch of the next trial."""
        if self.trial is not None:
            trial, self.trial = self.trial, None
            self.end_trial(trial)
        adapter = loaders.adapter_for(loader)

        def build(command: Run | Survey) -> Any:
            return adapter.configured(loader, command["arguments"])

        self.loader = loader
        command = self.await_trial(build)
        self.loader = None  # the script's next loader takes over only once this one is gone
        assert command is not None  # a script is killed, so that it saves nothing
        if not command["profile"].startswith(os.environ["_FEEDTUNE_SCRATCH"]):
            command["profile"] = ""  # it is another node's folder
        self._is_supply = command["supply"]
        self.device.drain()
        if command["batch_size"] is not None:
            gpu.release_cache()
        try:
            clone = functools.partial(build, command)
            self.trial = Trial(
                self.channel,
                command,
                clone,
                self.iterate,
                self.sharding,
                self.evidence,
                has_step=True,
                step_batches=self.step_batches,
                pass_limit=self.pass_limit,
            )
        except Exception as error:
            self.fail(error)
        batch = self.trial.fetch()
        own_size = adapter.knobs(loader).get("batch_size")
        if self.trial.first_samples == own_size and command["batch_size"] not in (None, own_size):
            raise CANNOT_RESIZE
        return batch

    def compare(self, command: Compare) -> Comparison:
        build = functools.partial(loaders.adapter_for(self.loader).configured, self.loader)
        return self.evidence.compare(command, build, self.iterate)

    def epoch_edge(self, is_start: bool) -> None:
        """The clock stands still here, so the dataset can be looked at for free."""
        if os.getpid() == self.pid:
            self.pause()
            began = clock()
            self._loop.epoch_edge(is_start)
            self._paused_ns -= clock() - began

    def fail(self, error: Exception, doing: str = "rebuilding the loader") -> NoReturn:
        """Raises nothing into the script, whose `finally` blocks would save a checkpoint."""
        self.channel.send(errors.describe(error, doing))
        while True:
            self.channel.receive()

    def pause(self) -> None:
        if self.trial is not None and not self.trial.timer.paused_at and os.getpid() == self.pid:
            self.device.drain()
            self.trial.pause()

    def stepped(self, step_batches: int) -> None:
        self.step_batches = step_batches
        # A library that reads one batch ahead takes its last step after the epoch has ended.
        if self.trial is not None and self.trial.timer.paused_at:
            self.trial.timer.pause()

    def _exit(self) -> None:
        """Python waits for its workers, which must not be standing still then."""
        if self.trial is not None and os.getpid() == self.pid:
            self.trial.end_step()
            self.channel.flush()

    def _tick(self) -> None:
        trial = self.trial
        if trial is not None and trial.timer.paused_at:
            self.channel.send(Paused(event="paused"))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.trial is not None and arguments[2] & os.O_ACCMODE:
            self.trial.timer.wrote |= not str(arguments[0]).endswith("/account.part")
