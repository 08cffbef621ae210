"""Runs one configuration and times its batches."""

from __future__ import annotations

import gc
import itertools
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

from . import facts, payload
from .channel import Channel, Message
from .counting import Counter
from .errors import UsageError
from .profiler import PROFILER
from .repeats import Repeats
from .sharding import ShardingWatch

# After this many events, batches that follow closely are reported together. A loader
# that needs a microsecond for each would otherwise outrun the pipe.
EXACT_EVENTS = 2048
LEAST_EVENT_GAP_NS = 200_000
WAKE_SIGNAL = signal.SIGURG  # ignored by default, so a late one harms nobody
# The functions in which a DataLoader idles until a worker delivers.
IDLE_FRAMES = {("selectors.py", "select"), ("threading.py", "wait")}


class Stopped(BaseException):
    """Ends the wait for a batch that is no longer wanted."""


class Brake:
    """A held loop takes no batch, so that its queues fill. A stopped one ends."""

    def __init__(self) -> None:
        self.held, self.stopped = threading.Event(), threading.Event()
        self._main_thread = threading.get_ident()

    def hold(self) -> None:
        self.held.set()

    def stop(self) -> None:
        self.held.set()
        self.stopped.set()
        signal.pthread_kill(self._main_thread, WAKE_SIGNAL)

    def release(self) -> None:
        self.held.clear()
        self.stopped.clear()


class Trial:
    def __init__(
        self,
        channel: Channel,
        build: Callable[[], Any],
        command: Message,
        brake: Brake,
        sharding: ShardingWatch,
        step: Callable[[Any], object] | None,
    ) -> None:
        self.channel, self.brake, self.sharding = channel, brake, sharding
        self.build = build
        self.step = None if command.get("profile") else step  # it would pass for the loader's work
        self.command = command
        self.doing = "the factory"
        self.counter = Counter(None, command.get("count_by"), command.get("samples_per_batch"))
        self._loader: Any = None
        self._timing = False

    def run(self) -> None:
        payload.release_gpu_cache()
        began = time.perf_counter_ns()
        self._loader = self.build()
        factory_ns = time.perf_counter_ns() - began
        _require_iterable(self._loader)
        about = facts.of_loader(self._loader)
        self.counter.expected = about["effective"].get("batch_size", self.command.get("batch_size"))
        self.channel.send("loader", factory_ns=factory_ns, **about)
        is_watched = about["forks_workers"] or not self.command["workers"]
        self.repeats = Repeats(self._loader, self.command, self.sharding if is_watched else None)
        self.doing = "the loader"
        reseed(self.command["seed"] + int(os.environ.get("RANK", "0")))
        signal.signal(WAKE_SIGNAL, self._wake)
        try:
            PROFILER.start(self.command.get("profile", ""))
            self._timing = True
            self._time_batches()
            self._timing = False
        except Stopped:
            pass
        except Exception:
            if not self.brake.stopped.is_set():  # that batch was no longer wanted
                raise
        finally:
            self._timing = False
            PROFILER.stop()
        self._shut_down()

    def _time_batches(self) -> None:
        clock, count = time.perf_counter_ns, self.counter.count
        record, is_held = self.channel.batches.append, self.brake.held.is_set
        step, step_ns, repeats = self.step, self.command["step_ns"], self.repeats
        start = asked = clock()
        overslept = waited = samples = new_epoch = events = next_event = 0
        for epoch in itertools.count():
            empty = True
            if epoch and isinstance(self._loader, Iterator):  # it can be read only once
                self._loader = self.build()
            for batch in self._loader:
                arrived = end = clock()
                size = count(batch)
                samples += size
                if repeats.wanted and not epoch:
                    repeats.add(batch, size, self.counter)
                if step:
                    step(batch)
                    end = clock()
                elif step_ns:
                    # Sleeps run over, so each one is shortened by the excess of the last.
                    due = step_ns - min(overslept, step_ns // 2)
                    time.sleep(due / 1e9)
                    end = clock()
                    overslept = end - arrived - due
                waited, asked, empty = waited + arrived - asked, end, False
                if end >= next_event:
                    if not events:
                        payload.report(self.channel, batch)
                    record((end - start, waited, samples, new_epoch))
                    if is_held():
                        self.brake.stopped.wait()
                        return
                    waited, samples, new_epoch, events = 0, 0, 0, events + 1
                    if events > EXACT_EVENTS:
                        next_event = end + LEAST_EVENT_GAP_NS
            if empty:
                raise _empty(epoch)
            new_epoch = 1

    def _wake(self, number: int, frame: FrameType | None) -> None:
        """Lets a stop end an idle wait, which would otherwise cost a round of the workers."""
        if frame is not None and self._timing and self.brake.stopped.is_set():
            place = frame.f_code.co_filename.rpartition("/")[2], frame.f_code.co_name
            if place in IDLE_FRAMES and _called_by_torch_loader(frame):
                self._timing = False
                raise Stopped

    def _shut_down(self) -> None:
        signal.signal(WAKE_SIGNAL, signal.SIG_DFL)
        self.repeats.loader = self._loader = (
            None  # dropping the last reference ends a DataLoader's workers
        )
        if multiprocessing.active_children():
            gc.collect()  # slow with torch imported, so only when a cycle holds workers


def _called_by_torch_loader(frame: FrameType | None) -> bool:
    """Other code may not expect an exception out of a wait; a DataLoader survives Ctrl-C."""
    while frame is not None and frame.f_code.co_name != "_try_get_data":
        frame = frame.f_back
    return frame is not None


def _require_iterable(loader: Any) -> None:
    iterable = hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")
    if not iterable:
        raise UsageError(
            f"the factory returned {type(loader).__name__}, which is not iterable",
            "Return the loader, or any iterable of batches.",
        )
    if isinstance(loader, (tuple, dict)):
        parts = loader.values() if isinstance(loader, dict) else loader
        if any(hasattr(part, "num_workers") for part in parts):
            raise UsageError(
                f"the factory returned a {type(loader).__name__} of loaders",
                "Return the training loader alone.",
            )


def _empty(epoch: int) -> UsageError:
    if epoch:
        return UsageError(
            "the loader yielded nothing in its second epoch",
            "Have the factory return a loader that can be iterated again, or a new generator.",
        )
    return UsageError(
        "the loader yielded nothing",
        "Check the path of its data, and that drop_last does not drop the only batch.",
    )


def reseed(seed: int) -> None:
    """A shuffled loader then reads other data in each trial, not what the last one cached."""
    random.seed(seed)
    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if numpy is not None:
        numpy.seed(seed % 2**32)
    if torch is not None:
        torch.default_generator.manual_seed(seed)
