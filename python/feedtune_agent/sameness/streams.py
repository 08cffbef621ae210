"""Compares whole epochs as sets of samples, for a loader that has no indices."""

from __future__ import annotations

import time
from collections import Counter as Tally
from typing import Any, Callable

from .. import loaders
from ..measure.counting import Counter
from ..protocol import Compare, Config
from .forks import Inconclusive, in_fork
from .races import Races
from .reading import Hashes, Iterate, add_hashes

READINGS = 3
TOO_LONG = "an epoch of this stream is too long to read in a tenth of the budget"


def compare(
    build: Callable[[Config], Any], iterate: Iterate, command: Compare, deadline: float
) -> tuple[set[str], int]:
    def read(arguments: Config, seed: int) -> tuple[Hashes, int, int]:
        """Returns the hashes, the number of samples, and how many `drop_last` may leave out."""
        loaders.reseed(command["seed"])  # the same data, where a factory draws it
        loader = build(arguments)
        loaders.reseed(seed)
        facts = loaders.adapter_for(loader).describe(loader)
        counter = Counter.of(command, facts)
        hashes: Hashes = {}
        total = sum(add_hashes(hashes, batch, counter) for batch in iterate(loader))
        short_batches = max(1, facts["effective"].get("workers", 0))
        drops = getattr(loader, "drop_last", False) or total % (counter.expected or 1) == 0
        return hashes, total, short_batches * ((counter.expected or 1) - 1) * drops

    def racing() -> tuple[Hashes, int, int]:
        Races()
        return read(command["arguments"], seed)

    seed, own = command["seed"], command["own"]
    first_deadline = time.monotonic() + (deadline - time.monotonic()) / (READINGS + 1)
    try:
        first, total, dropped = in_fork(lambda: read(own, seed), first_deadline)
    except Inconclusive as reason:
        raise Inconclusive(TOO_LONG) if time.monotonic() >= first_deadline else reason from None
    again = in_fork(lambda: read(own, seed + 1), deadline)[0]
    # Augmented fields do not come back under another seed, and so cannot tell samples apart.
    fields = [name for name in first if _missing(first[name], again.get(name, [])) <= dropped]
    if not fields or total <= 2 * dropped:
        raise Inconclusive("no field of this stream's samples comes back in another epoch")
    tried, tried_total, tried_dropped = in_fork(racing, deadline)
    wanted = set(zip(*(first[name] for name in fields)))
    got = set(zip(*(tried.get(name, []) for name in fields)))
    slack = dropped + tried_dropped
    if len(got - wanted) > slack:
        return {"other_samples"}, total
    if len(wanted - got) > slack:
        return {"worker_count"}, total
    if tried_total > total + slack:
        return {"unsharded" if tried_total >= 2 * total - slack else "worker_count"}, total
    return set(), total


def _missing(wanted: list[int], got: list[int]) -> int:
    return sum((Tally(wanted) - Tally(got)).values())
