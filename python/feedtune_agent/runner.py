"""Follows feedtune's commands from trial to trial, for factories and scripts alike."""

from __future__ import annotations

import threading
from typing import Any, Callable

from . import errors, loaders, protocol
from .channel import Channel
from .measure import gpu
from .measure.survey import LoaderSurvey
from .protocol import (
    Compare,
    Compared,
    Comparison,
    Held,
    Hold,
    Ready,
    Run,
    Stop,
    Stopped,
    Survey,
    Surveyed,
)
from .trial import Trial


class StopSignal:
    """A held loop takes no batch, so that its queues fill. A stopped one ends its trial.

    Ranks that train together are first held, and then all stop after the same batch.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._stopped = threading.Event()
        self._held = False
        self._fetched = self._last_wanted = 0
        self.on_stop: Callable[[], None] = lambda: None
        channel.handlers.update(hold=self._hold, stop=self.stop)

    def allows_fetch(self) -> bool:
        # Counting before looking needs no lock: `_hold` does the two in the other order.
        self._fetched += 1
        if not self._held:
            return True
        self._stopped.wait()
        return self._fetched <= self._last_wanted

    def _hold(self, _: Hold) -> None:
        self._held = True
        self._channel.send(Held(event="held", fetched=self._fetched))

    def stop(self, command: Stop) -> None:
        self._last_wanted, self._held = command["after"], True
        self._stopped.set()
        self.on_stop()

    def is_held(self) -> bool:
        return self._held

    def is_set(self) -> bool:
        return self._stopped.is_set()

    def clear(self) -> None:
        self._held = False
        self._stopped.clear()


class Runner:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.stop_signal = StopSignal(channel)
        self.surveying = False

    def announce(self, target: protocol.Signature | protocol.Found, ranks: int) -> None:
        version, versions = protocol.VERSION, loaders.versions()
        self.channel.send(
            Ready(event="ready", version=version, ranks=ranks, versions=versions, target=target)
        )

    def await_trial(self, build: Callable[[Run | Survey], Any]) -> Run | None:
        """Serves other commands until a trial is asked for. It returns None if it is to exit."""
        while True:
            command = self.channel.receive()
            if command["op"] == "run":
                return command
            if command["op"] == "survey":
                self._survey(command, build)
            elif command["op"] == "compare":
                self.channel.send(Compared(event="compared", comparison=self.compare(command)))
            else:
                return None

    def compare(self, command: Compare) -> Comparison:
        raise NotImplementedError

    def _survey(self, command: Survey, build: Callable[[Survey], Any]) -> None:
        self.surveying = True
        try:
            LoaderSurvey(lambda: build(command), command).run()
        except BaseException as error:
            self.channel.send(errors.describe(error, "the loader"))
        else:
            self.channel.send(Surveyed(event="surveyed"))
        self.surveying = False

    def end_trial(self, trial: Trial) -> None:
        symptoms, comparison = trial.symptoms(), trial.comparison()
        trial.close()
        self.stop_signal.clear()
        self.channel.send(
            Stopped(
                event="stopped",
                comparison=comparison,
                symptoms=symptoms,
                cache=trial.cache.use() if trial.cache else None,
                doubt=trial.counter.doubt,
                fingerprints=trial.repeats.summary(),
                gpu_memory=gpu.peak(),
                versions=loaders.versions(),
            )
        )
