"""Compares what a loader delivers with one of the added knobs and without."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

from .. import knobs, loaders
from ..generators import GlobalGenerators
from ..knobs.fetch_threads import Threaded
from ..loaders.hooks import Iterate
from ..measure.counting import Counter
from ..protocol import Compare, Config
from ..source import is_library
from .forks import Inconclusive, Raised, in_fork
from .indexed import SHORTAGE
from .reading import Fetch, Hashes, Reader, add_hashes

SAMPLES, STREAM_BATCHES, MOST_INTERRUPTIONS = 8, 2, 24
# After these calls, a handle that threads share waits for the next one.
HALF_DONE = ("seek", "lseek", "send", "sendall", "execute")


class KnobCheck:
    def __init__(
        self, build: Callable[[Config], Any], iterate: Iterate, command: Compare, deadline: float
    ) -> None:
        self._iterate, self._command, self._deadline = iterate, command, deadline
        self._seed = 1 + command["seed"] % 2**31
        self._loader = build(command["arguments"])
        self._adapter = loaders.adapter_for(self._loader)
        self._is_stream = self._adapter.is_stream(self._loader)
        self._batch_size = 1
        if not self._is_stream:
            reader = Reader(self._loader, iterate, command)
            self._batches = reader.choose(SAMPLES, 1)[0]
            self._batch_size = reader.size_of(self._batches[0])

    def compare(self) -> tuple[bool, int]:
        """Returns whether the samples differ, and how many were compared."""
        knob, seed = self._command["knob"], self._seed
        alone = {**knobs.OFF, knob: knobs.active(self._loader).get(knob, knobs.OFF[knob])}
        is_threaded = knob == "fetch_threads"
        plain, again, *reseeded = self._read(
            knobs.OFF, [seed, seed, seed + 2**20][: 2 + is_threaded]
        )
        steady = _agreeing(plain, again)
        if not steady:
            raise Inconclusive("no part of a sample comes out the same twice")
        # Threads take the global generators' draws in any order.
        fixed = steady & _agreeing(plain, reseeded[0]) if is_threaded else steady
        try:
            differs = not fixed <= _agreeing(plain, *self._read(alone, [seed], _hasten_switches))
            if is_threaded and not differs:
                differs = any(
                    not steady <= _agreeing(plain, read) for read in self._interrupted_reads(alone)
                )
        except Raised as error:
            if SHORTAGE.search(str(error)):
                raise
            differs = True
        return differs, len(plain[min(steady)])

    def _interrupted_reads(self, config: Config) -> Iterator[Hashes]:
        """Each sample is the rival in turn: a race between two that are alike leaves no trace."""
        halfway = (time.monotonic() + self._deadline) / 2  # a further read must end in time
        for rival in range(max(1, self._batch_size - 1)):
            began = time.monotonic()
            yield from self._read(config, [self._seed], functools.partial(_interrupt, rival))
            ended = time.monotonic()
            if ended + (ended - began) > halfway:
                return

    def _read(
        self, config: Config, seeds: list[int], prepare: Callable[[], None] = lambda: None
    ) -> list[Hashes]:
        def read() -> list[Hashes]:
            prepare()
            # A dataset that has never met a worker may not bear one.
            workers = min(1, self._loader.num_workers)
            twin = self._adapter.configured(self._loader, {**config, "workers": workers})
            if self._is_stream:
                return [self._start_of(twin, seed) for seed in seeds]
            reader = Reader(twin, self._iterate, self._command)
            return reader.read([[Fetch(self._batches, seed) for seed in seeds]], not workers)[0]

        return in_fork(read, self._deadline)

    def _start_of(self, stream: Any, seed: int) -> Hashes:
        def read() -> Hashes:
            loaders.reseed(seed)
            counter = Counter.of(self._command, self._adapter.describe(stream))
            hashes: Hashes = {}
            for batch in itertools.islice(self._iterate(stream), STREAM_BATCHES):
                add_hashes(hashes, batch, counter)
            return hashes

        return in_fork(read, self._deadline)


def _agreeing(a: Hashes, b: Hashes) -> set[str]:
    return {field for field, hashes in a.items() if b.get(field) == hashes}


def _hasten_switches() -> None:
    sys.setswitchinterval(1e-6)


def _interrupt(rival: int) -> None:
    """Has a whole other fetch come between the steps of one, as a race would by chance."""

    def fetch_batch(self: Threaded, indices: list[Any]) -> list[Any]:
        *others, last = indices
        began = time.monotonic()
        samples = [self.dataset[index] for index in others]
        patience = 0.02 + 3 * (time.monotonic() - began) / max(1, len(others))
        with Interrupter(lambda: self.dataset[indices[rival % max(1, len(others))]], patience):
            return [*samples, self.dataset[last]]

    Threaded.__getitems__ = fetch_batch  # type: ignore[method-assign]


class Interrupter:
    """Calls `rival` in another thread, before each line of the user's and after HALF_DONE calls."""

    def __init__(self, rival: Callable[[], Any], patience: float) -> None:
        self._rival, self._patience = rival, patience
        self._places: set[tuple[Any, int]] = set()

    def __enter__(self) -> None:
        sys.settrace(self._on_line)
        sys.setprofile(self._on_call)

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)
        sys.settrace(None)

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if is_library(frame.f_code.co_filename):
            return None
        if event == "line":
            self._let_rival_in(frame)
        return self._on_line

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_return" and getattr(function, "__name__", "") in HALF_DONE:
            self._let_rival_in(frame)

    def _let_rival_in(self, frame: FrameType) -> None:
        place = frame.f_code, frame.f_lasti
        if place in self._places or len(self._places) == MOST_INTERRUPTIONS:
            return
        self._places.add(place)
        is_late = threading.Event()

        def end_if_late(*_: Any) -> Any:
            if is_late.is_set():  # it has waited for a lock, and would now take our draws
                raise SystemExit
            return end_if_late

        def run() -> None:
            sys.settrace(end_if_late)
            with contextlib.suppress(BaseException):
                self._rival()

        generators = GlobalGenerators()
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(self._patience)
        is_late.set()
        generators.restore()
