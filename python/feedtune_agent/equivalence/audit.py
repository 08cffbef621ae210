"""Loads a few samples in several ways, and names the faults. tuner/faults.go explains each.

Loading that changes no state and does not ask for its worker is a function of the index and the
global generators, so any workers give the same samples. Only other loading needs more readings.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable, TypeVar

from ..loaders.pytorch import prepares_workers
from . import threads
from .forks import Fork, Inconclusive, Raised, SharesHandle
from .readings import MOST_SAMPLES, Fields, Reader, Reading, Reads, Way, choose_indices

Result = TypeVar("Result")
# A pass has at least this many samples, and then goes on for this long, up to that many.
PLAIN_PASS, CAREFUL_PASS = (2, 0.02, MOST_SAMPLES), (4, 1.0, 16)
# Without a change of state to explain them, fewer differences may be chance.
LEAST_DIFFERENCES = 8
CACHE_SPEEDUP = 4
# Errors that a shortage causes say nothing about the samples.
SHORTAGE = re.compile(r"(?i)memory|space left|too many|killed|timed out|pickle|CUDA")


@dataclass
class Verdict:
    samples: int = 0
    faults: set[str] = field(default_factory=set)
    unchecked: str = ""
    # The samples may follow the worker count, so that each count needs an audit of its own.
    knows_workers: bool = True
    change: str = ""
    caches: bool = False
    reads: Reads = field(default_factory=dict)


class Audit:
    """Run it in a fork of the job. Only the first sees the dataset as the job's workers would."""

    def __init__(self, loader: Any, own_workers: int, forks_workers: bool, is_first: bool) -> None:
        self._reader, self._own = Reader(loader, forks_workers), Way(own_workers)
        self._is_watched = is_first and forks_workers
        self._indices = Fork(lambda: choose_indices(loader)).result()
        if not self._indices:
            raise Inconclusive("its sampler gives no index")
        self._verdict = Verdict()

    def of_workers(self, workers: int) -> Verdict:
        verdict = self._verdict
        try:
            own = self._read_own(is_careful=False)
            verdict.change, verdict.reads = own.change, own.reads
            verdict.knows_workers = own.asks_for_worker or prepares_workers(self._reader.loader)
            verdict.faults |= {"reseeding"} if own.reseeded else set()
            copied = self._judge_history(own) if own.change or _unsteady(own) else []
            if verdict.knows_workers or copied or _private_draws(own, self._reader):
                self._judge_workers(own, workers, copied)
            verdict.samples = len(self._compared)
        except SharesHandle:
            verdict.faults.add("shared_state")
        except Raised as error:
            verdict.unchecked = str(error)
            verdict.faults |= set() if SHORTAGE.search(str(error)) else {"raises_in_worker"}
        return verdict

    def of_knob(self, knob: str, value: int) -> Verdict:
        own = self._read_own(is_careful=knob == "fetch_threads")
        try:
            if knob == "worker_threads":
                passes = self._read_twice(self._own._replace(worker_threads=value)).result().passes
            else:
                compared, is_random = self._compared, bool(own.drawn)
                passes = self._fork(
                    self._own, lambda reader: threads.read(reader, compared, value, is_random)
                ).result()
        except Raised as error:
            if SHORTAGE.search(str(error)):
                raise
            return Verdict(faults={knob})
        steady = _steady(own)
        if not steady:
            raise Inconclusive("no part of a sample comes out the same twice")
        pairs = ((steady[name], found.get(name, [b""])) for found in passes for name in steady)
        differs = any(_differences(wanted, got) for wanted, got in pairs)
        return Verdict(len(self._compared), {knob} if differs else set())

    def _fork(self, way: Way, read: Callable[[Reader], Result]) -> Fork[Result]:
        def begin_and_read() -> Result:
            self._reader.begin(way)
            return read(self._reader)

        return Fork(begin_and_read, self._is_watched and way == self._own)

    def _read_own(self, is_careful: bool) -> Reading:
        """Reads twice in the job's own way, and settles which samples are compared."""
        most, loader = max(1, len(self._indices) // 2), self._reader.loader
        is_careful = is_careful or bool(self._reader.reach.files) or prepares_workers(loader)

        def read(reader: Reader) -> tuple[Reading, int]:
            chosen: list[Any] = []

            def while_affordable() -> Iterator[Any]:
                began = time.monotonic()
                for index in self._indices[:most]:
                    count, seconds = len(chosen), time.monotonic() - began
                    is_plain = not (is_careful or reader.reading.change)
                    limits = [PLAIN_PASS] if is_plain else [PLAIN_PASS, CAREFUL_PASS]
                    if not any(count < a or (seconds < b and count < c) for a, b, c in limits):
                        return
                    chosen.append(index)
                    yield index

            reader.read(while_affordable())
            reader.read(chosen)
            reader.note_reseeding(chosen[-1], len(chosen) - 1)
            return reader.reading, len(chosen)

        reading, count = self._fork(self._own, read).result()
        self._compared, self._others = self._indices[:count], self._indices[count : 2 * count]
        return reading

    def _read_twice(self, way: Way, first: list[Any] | None = None) -> Fork[Reading]:
        def read(reader: Reader) -> Reading:
            reader.read(self._compared if first is None else first)
            return reader.read(self._compared)

        return self._fork(way, read)

    def _judge_history(self, own: Reading) -> list[str]:
        """Returns the fields that follow how many samples came before, as a generator's do."""
        later = self._read_twice(self._own, first=self._others).result()
        is_explained = own.change and not _private_draws(own, self._reader)
        least, copied = 1 if is_explained else LEAST_DIFFERENCES, []
        for name, first in own.passes[0].items():
            again, after_others = own.passes[1].get(name, []), later.passes[1].get(name, [])
            if first == again and own.change and _differences(first, after_others) >= least:
                self._verdict.faults.add("history")
            elif _differences(first, again) < least:
                continue
            elif after_others == first:
                self._verdict.faults.add("in_place")
            elif after_others == again:
                copied.append(name)
        is_quicker = later.seconds[1] > CACHE_SPEEDUP * own.seconds[1]
        self._verdict.caches = bool(own.change) and is_quicker
        return copied

    def _judge_workers(self, own: Reading, wanted_workers: int, copied: list[str]) -> None:
        count = max(2, wanted_workers)
        numbers = sorted({0, 1, min(self._own.workers, count - 1), count - 1})
        ways = [*(Way(count, number) for number in numbers), Way(count, 0, epoch=1)]
        others = {*ways, Way(0), Way(wanted_workers)} - {self._own}
        forks = {way: self._read_twice(way) for way in sorted(others)}
        found = {self._own: own}
        for way, fork in forks.items():
            try:
                found[way] = fork.result()
            except Raised as error:
                if SHORTAGE.search(str(error)):
                    raise
                if way.workers:  # a probe without workers fails by itself
                    is_count = way.number > 0 or self._own.workers > 0
                    self._verdict.faults.add("worker_count" if is_count else "worker_setup")
        if not found.keys() >= set(ways):
            return
        *workers, next_epoch = (found[way] for way in ways)
        self._judge_draws(workers, next_epoch, own.reseeded, copied)
        repeatable = _steady(workers[0]).keys() & _steady(next_epoch).keys()
        for name in repeatable if self._verdict.knows_workers else ():
            wanted = workers[0].passes[0][name]
            if next_epoch.passes[0][name] != wanted:
                continue
            for way, reading in found.items():
                if _steady(reading).get(name, wanted) != wanted:
                    self._verdict.faults.add("worker_count" if way.workers else "worker_setup")

    def _judge_draws(
        self, workers: list[Reading], next_epoch: Reading, reseeded: set[str], copied: list[str]
    ) -> None:
        first, readings = workers[0], [*workers, next_epoch]
        draws: list[list[Any]] = [
            *([r.states[0][name] for r in readings] for name in first.drawn - reseeded),
            *(
                [r.states[1][name] for r in readings]
                for name in _private_draws(first, self._reader)
            ),
            *([tuple(r.passes[0].get(name, ())) for r in readings] for name in copied),
        ]
        for *of_workers, of_next_epoch in draws:
            if (distinct := len(set(of_workers))) < len(workers):
                self._verdict.faults.add("worker_count" if distinct > 1 else "draws_in_workers")
            # The loop may seed the dataset through set_epoch.
            if of_next_epoch == of_workers[0] and not hasattr(self._dataset(), "set_epoch"):
                self._verdict.faults.add("draws_in_epochs")

    def _dataset(self) -> Any:
        return self._reader.loader.dataset


def _differences(a: list[bytes], b: list[bytes]) -> int:
    return sum(x != y for x, y in zip(a, b))


def _steady(reading: Reading) -> Fields:
    """Leaves out a clock, fresh entropy, and a mosaic of the samples read before."""
    first, again = reading.passes[:2]
    return {name: digests for name, digests in first.items() if again.get(name) == digests}


def _unsteady(reading: Reading) -> bool:
    return len(_steady(reading)) < len(reading.passes[0])


def _private_draws(reading: Reading, reader: Reader) -> set[str]:
    """A generator that is seeded for each sample ends both passes in the same state."""
    _, first, again = reading.states[:3]
    return {name for name in first.keys() - reader.globals.keys() if first[name] != again[name]}
