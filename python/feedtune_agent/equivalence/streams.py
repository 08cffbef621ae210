"""Compares what a loader without indices delivers under two settings, as sets of samples."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections import Counter as Tally
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from .. import loaders
from ..apply import digests
from ..measure import samples
from ..measure.counting import Counter
from ..protocol import Compare, Config
from .forks import OUT_OF_TIME, Inconclusive

# A reading of a whole epoch may take this share of the time, and this long at most.
EPOCH_SHARE, MOST_EPOCH_SECONDS = 0.2, 3
START_SECONDS = 0.1
UNREPEATABLE = "its samples differ under the same settings and seed; give its shuffle a seed"


class Delivery(NamedTuple):
    # Each field's hash in each sample.
    hashes: dict[str, list[Any]]
    samples: int
    batches: int
    # How many samples `drop_last` may have left out.
    dropped: int
    is_whole: bool

    def rows(self, fields: list[str]) -> set[tuple[Any, ...]]:
        return set(zip(*(self.hashes.get(name, []) for name in fields)))


class Order(NamedTuple):
    """A reading ends after `batches`, or with the first batch after `seconds`."""

    arguments: Config
    seed: int
    batches: int | None = None
    seconds: float = float("inf")


def deliver(
    order: Order,
    command: Compare,
    build: Callable[[Config], Any],
    iterate: Callable[[Any], Iterator[Any]],
) -> Delivery:
    loaders.reseed(command["seed"])  # the same data, where a factory draws it
    loader = build(order.arguments)
    loaders.reseed(order.seed)
    adapter = loaders.adapter_for(loader)
    facts = adapter.describe(loader)
    counter = Counter.of(command, facts)
    hashes: dict[str, list[Any]] = {}
    total, batches, is_whole, end = 0, 0, False, None
    iterator = iterate(loader)
    try:
        for batch in itertools.islice(iterator, order.batches):
            total, batches = total + _add_hashes(hashes, batch, counter), batches + 1
            end = end or time.monotonic() + order.seconds
            if time.monotonic() > end:
                break
        else:
            is_whole = batches != order.batches
    finally:
        adapter.close(iterator)
        adapter.stop_workers(loader)
    short_batches = max(1, facts["effective"].get("workers", 0))
    drops = getattr(loader, "drop_last", False) or total % (counter.expected or 1) == 0
    dropped = short_batches * ((counter.expected or 1) - 1) * drops
    return Delivery(hashes, total, batches, dropped, is_whole)


def _add_hashes(hashes: dict[str, list[Any]], batch: Any, counter: Counter) -> int:
    count = counter.count(batch)
    columns: dict[str, list[Any]] = {}
    with contextlib.suppress(Exception):  # a batch that cannot be taken apart counts as a whole
        parts = samples.columns_of(batch, count, counter).items()
        columns = {name: samples.hashes_of(column) for name, column in parts}
    columns = columns or {name: [digest] for name, digest in digests.digests_of(batch).items()}
    for name, column in columns.items():
        hashes.setdefault(name, []).extend(column)
    return count


class StreamComparison:
    """Each method returns the faults and the number of samples, or raises Inconclusive."""

    def __init__(self, read: Callable[[Order], Delivery], command: Compare) -> None:
        self._read, self._command, self._seed = read, command, command["seed"]
        self._epoch_seconds = min(MOST_EPOCH_SECONDS, EPOCH_SHARE * command["seconds"])

    def of_epochs(self, own: Config, tried: Config) -> tuple[set[str], int]:
        first = self._read(Order(own, self._seed, seconds=self._epoch_seconds))
        if not first.is_whole or first.samples <= 2 * first.dropped:
            raise Inconclusive("an epoch is too long to be compared whole")
        other = self._read(Order(tried, self._seed, seconds=2 * self._epoch_seconds))
        slack = first.dropped + other.dropped
        if other.samples > first.samples + slack:
            is_twice = other.samples >= 2 * first.samples - slack
            return {"unsharded" if is_twice else "worker_count"}, first.samples
        if not other.is_whole:
            raise Inconclusive(OUT_OF_TIME)
        fields = list(first.hashes)
        if first.rows(fields) != other.rows(fields):
            # An augmented field does not come back under another seed, so it identifies no sample.
            again = self._read(Order(own, self._seed + 1, seconds=2 * self._epoch_seconds)).hashes
            fields = [n for n in fields if _missing(first, n, again) <= first.dropped]
        if not fields:
            raise Inconclusive("no field of its samples comes back in another epoch")
        wanted, got = first.rows(fields), other.rows(fields)
        if len(got - wanted) > slack:
            return {"other_samples"}, first.samples
        return {"worker_count"} if len(wanted - got) > slack else set(), first.samples

    def of_starts(self, own: Config, tried: Config, keeps_order: bool) -> tuple[set[str], int]:
        """The first samples must come again, give or take a batch from each worker."""
        first = self._read(Order(own, self._seed, seconds=START_SECONDS))
        rounds = (self._command["own_workers"] or 0) + (self._command["workers"] or 0)
        other = self._read(Order(tried, self._seed, first.batches + rounds))
        fields = list(first.hashes)
        if not first.rows(fields) <= other.rows(fields):
            # Where the order is the loader's own, another seed shows the fields that are drawn.
            again = self._read(Order(own, self._seed + keeps_order, first.batches)).hashes
            fields = [n for n, h in first.hashes.items() if len(set(h)) > 1 and again.get(n) == h]
        if not fields:
            raise Inconclusive(UNREPEATABLE)
        if first.rows(fields) <= other.rows(fields):
            return set(), first.samples
        if keeps_order:
            return {"other_samples"}, first.samples
        raise Inconclusive("it starts with other samples under other settings")


def _missing(delivery: Delivery, name: str, hashes: dict[str, list[Any]]) -> int:
    return sum((Tally(delivery.hashes[name]) - Tally(hashes.get(name, []))).values())
