"""Runs the check of the same training in a fork, while the job trains on."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import signal
import threading
import time
from collections.abc import Collection
from typing import Any, NoReturn

from .. import loaders
from ..protocol import Check, Compare, Compared, Config, Settings
from ..sameness import check, forks
from ..sameness.reading import next_draws
from .crew import TORCH
from .descriptors import Descriptors, OpenFile

# Few, since a sampler that repeats itself may shuffle again at the end of each pass.
SAMPLER_BATCHES = 2


class SideCheck:
    def __init__(
        self, loader: Any, command: Compare, answering: int, shared: Collection[OpenFile]
    ) -> None:
        """The fork writes its result to `answering`. New workers share the `shared` files."""
        job, answering = os.getpid(), os.dup(answering)
        try:
            descriptors = Descriptors()
            self._pid = os.fork()
            if self._pid == 0:
                _live_apart(job, descriptors, answering, lambda: _compare(loader, command, shared))
        finally:
            os.close(answering)

    def has_ended(self) -> bool:
        try:
            return os.waitpid(self._pid, os.WNOHANG)[0] != 0
        except ChildProcessError:  # the job collects its children itself
            return True


def command_for(own: Settings, check: Check) -> Compare:
    tried = check["settings"]
    return Compare(
        op="compare",
        arguments={**tried, **tried["added"], "pin_memory": False},
        own={**own, "pin_memory": False},
        knob=check["knob"],
        workers=tried["workers"],
        batch_size=None,
        seed=1,
        count_by="",
        samples_per_batch=0,
        seconds=check["seconds"],
    )


def _live_apart(job: int, descriptors: Descriptors, answering: int, work: Any) -> NoReturn:
    def end_with_job() -> None:
        while os.getppid() == job:
            time.sleep(0.2)
        os.killpg(os.getpid(), signal.SIGKILL)

    try:
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):  # the job's own may save a checkpoint
                signal.signal(number, signal.SIG_DFL)
        descriptors.separate(keep=answering)
        descriptors.silence()
        forks.become_copy()
        threading.Thread(target=end_with_job, daemon=True).start()
        os.write(answering, json.dumps(work()).encode())
    finally:
        with contextlib.suppress(OSError):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)


def _compare(loader: Any, command: Compare, shared: Collection[OpenFile]) -> Compared:
    deadline = time.monotonic() + command["seconds"]

    def build(config: Config) -> Any:
        return TORCH.configured(loader, config)

    def iterate(twin: Any) -> Any:
        with Descriptors(shared).separated_in_forks():
            return iter(twin)

    def experiment() -> Compared:
        reads_ahead = not TORCH.is_stream(loader) and not command["knob"]
        if reads_ahead and forks.in_fork(lambda: _draws_late(loader), deadline):
            return {**check.unchecked(""), "faults": ["sampler_draws"]}
        return check.experiment(build, iterate, command, deadline)

    try:
        return forks.in_fork(experiment, deadline)
    except forks.Inconclusive as reason:
        return check.unchecked(str(reason))


def _draws_late(loader: Any) -> bool:
    """Whether the sampler draws from a global generator after its first batch, as the loop may."""
    batches = iter(TORCH.index_batches(loader))
    next(batches, None)
    loaders.reseed(1)
    undisturbed = next_draws()
    loaders.reseed(1)
    for _ in itertools.islice(batches, SAMPLER_BATCHES):
        pass
    return next_draws() != undisturbed
