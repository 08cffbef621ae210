"""Compares what a loader delivers as sets of samples, where it has no indices."""

from __future__ import annotations

import itertools
import time
from collections import Counter as Tally
from typing import Any, Callable, NamedTuple

from .. import loaders
from ..loaders.hooks import Iterate
from ..measure.counting import Counter
from ..protocol import Compare, Config
from .forks import Inconclusive, in_fork
from .races import Races
from .reading import Hashes, add_hashes

READINGS = 3
MOST_START_SAMPLES = 4096
TOO_LONG = "an epoch of this stream is too long to read in a tenth of the budget"


class Delivery(NamedTuple):
    hashes: Hashes
    samples: int
    batches: int
    # How many samples `drop_last` may have left out.
    dropped: int
    is_whole: bool

    def rows(self, fields: list[str]) -> list[tuple[int, ...]]:
        return list(zip(*(self.hashes.get(name, []) for name in fields)))


class StreamCheck:
    def __init__(
        self, build: Callable[[Config], Any], iterate: Iterate, command: Compare, deadline: float
    ) -> None:
        self._build, self._iterate = build, iterate
        self._command, self._deadline = command, deadline

    def compare(self, is_torch_stream: bool, keeps_order: bool) -> tuple[set[str], int]:
        """Returns the faults and the number of samples."""
        own, tried, seed = self._command["own"], self._command["arguments"], self._command["seed"]
        began = time.monotonic()
        seconds = (self._deadline - began) / (READINGS + 1)
        # Workers that each take other shards share no start, so there only whole epochs tell.
        until = None if is_torch_stream else began + seconds
        end = began + (seconds if is_torch_stream else 2 * seconds)
        try:
            first = in_fork(lambda: self._read(own, seed, until=until), end)
        except Inconclusive as reason:
            raise Inconclusive(TOO_LONG) if time.monotonic() >= end else reason from None
        judge = self._of_epochs(first) if first.is_whole else self._of_starts(first, keeps_order)
        faults = judge(tried)
        if faults and tried.get("read_threads") != own.get("read_threads"):
            threads_alone = own | {k: v for k, v in tried.items() if k.startswith("read_")}
            faults |= {"thread_count"} if threads_alone == tried or judge(threads_alone) else set()
        return faults, first.samples if first.is_whole else min(first.samples, MOST_START_SAMPLES)

    def _read(
        self, arguments: Config, seed: int, most: int | None = None, until: float | None = None
    ) -> Delivery:
        loaders.reseed(self._command["seed"])  # the same data, where a factory draws it
        loader = self._build(arguments)
        loaders.reseed(seed)
        facts = loaders.adapter_for(loader).describe(loader)
        counter = Counter.of(self._command, facts)
        hashes: Hashes = {}
        total, batches, is_whole = 0, 0, False
        for batch in itertools.islice(self._iterate(loader), most):
            total, batches = total + add_hashes(hashes, batch, counter), batches + 1
            if until is not None and time.monotonic() > until:
                break
        else:
            is_whole = batches != most
        short_batches = max(1, facts["effective"].get("workers", 0))
        drops = getattr(loader, "drop_last", False) or total % (counter.expected or 1) == 0
        dropped = short_batches * ((counter.expected or 1) - 1) * drops
        return Delivery(hashes, total, batches, dropped, is_whole)

    def _read_racing(self, arguments: Config, most: int | None = None) -> Delivery:
        def read() -> Delivery:
            Races()  # from now on, workers that share a file overtake each other
            return self._read(arguments, self._command["seed"], most)

        return in_fork(read, self._deadline)

    def _of_epochs(self, first: Delivery) -> Callable[[Config], set[str]]:
        own, seed = self._command["own"], self._command["seed"]
        again = in_fork(lambda: self._read(own, seed + 1), self._deadline).hashes
        # Augmented fields do not come back under another seed, and so cannot tell samples apart.
        fields = [
            name
            for name, hashes in first.hashes.items()
            if _missing(hashes, again.get(name, [])) <= first.dropped
        ]
        if not fields or first.samples <= 2 * first.dropped:
            raise Inconclusive("no field of this stream's samples comes back in another epoch")

        def judge(arguments: Config) -> set[str]:
            tried = self._read_racing(arguments)
            wanted, got = set(first.rows(fields)), set(tried.rows(fields))
            slack = first.dropped + tried.dropped
            if len(got - wanted) > slack:
                return {"other_samples"}
            if len(wanted - got) > slack:
                return {"worker_count"}
            if tried.samples > first.samples + slack:
                is_twice = tried.samples >= 2 * first.samples - slack
                return {"unsharded" if is_twice else "worker_count"}
            return set()

        return judge

    def _of_starts(self, first: Delivery, keeps_order: bool) -> Callable[[Config], set[str]]:
        """The first samples must come again, give or take a batch from each worker."""
        own, seed = self._command["own"], self._command["seed"]
        batches = max(
            1, first.batches * min(first.samples, MOST_START_SAMPLES) // max(1, first.samples)
        )
        again = in_fork(lambda: self._read(own, seed, batches), self._deadline)
        fields = [
            name
            for name, hashes in again.hashes.items()
            if len(set(hashes)) > 1 and first.hashes.get(name, [])[: len(hashes)] == hashes
        ]
        if not fields:
            raise Inconclusive(f"{TOO_LONG}, and its start differs under the same seed")

        def judge(arguments: Config) -> set[str]:
            rounds = own.get("workers", 0) + (self._command["workers"] or 0)
            tried = self._read_racing(arguments, batches + rounds)
            if set(again.rows(fields)) <= set(tried.rows(fields)):
                return set()
            if keeps_order:
                return {"other_samples"}
            raise Inconclusive(f"{TOO_LONG}, and it starts with other samples under other settings")

        return judge


def _missing(wanted: list[int], got: list[int]) -> int:
    return sum((Tally(wanted) - Tally(got)).values())
