"""Fetches chosen samples from a loader under chosen seeds, and hashes what is delivered."""

from __future__ import annotations

import importlib
import operator
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import loaders
from ..loaders.hooks import Iterate
from ..measure import samples
from ..measure.counting import Counter
from ..protocol import Reading
from .forks import Inconclusive

# Each field's hash in each sample.
Hashes = dict[str, list[int]]


class Fetch(NamedTuple):
    """Some batches of indices. Without a seed, the generators stay as the loader set them."""

    batches: Sequence[Any]
    seed: int | None = None


class _Call:
    """A call that is made when it is unpickled."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._parts = function, arguments

    def __reduce__(self) -> Any:
        return self._parts


def _seeding(indices: Any, seed: int) -> _Call:
    """Seeds the worker that gets the indices, on arrival. A spawned one needs no agent for it."""
    modules = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}
    calls = [
        _Call(operator.methodcaller(function, seed), _Call(importlib.import_module, module))
        for module, function in modules.items()
        if module.partition(".")[0] in sys.modules  # NumPy imports its generators on first use
    ]
    return _Call(operator.itemgetter(-1), [*calls, indices])


def add_hashes(hashes: Hashes, batch: Any, counter: Counter) -> int:
    count = counter.count(batch)
    for name, column in samples.columns_of(batch, count, counter).items():
        hashes.setdefault(name, []).extend(samples.hashes_of(column))
    return count


def next_draws() -> list[float]:
    """One draw from each global generator."""
    numpy, torch = sys.modules.get("numpy"), sys.modules["torch"]
    return [random.random(), torch.rand(1).item(), *([numpy.random.random()] if numpy else [])]


class Reader:
    def __init__(self, loader: Any, iterate: Iterate, command: Reading) -> None:
        self.loader, self._iterate, self._count_by = loader, iterate, command["count_by"]
        self._adapter = loaders.adapter_for(loader)

    def choose(self, samples: int, sets: int) -> list[list[Any]]:
        """Returns sets of the sampler's first batches, each cut to about that many samples."""
        pieces: list[Any] = []
        for batch in self._adapter.index_batches(self.loader):
            pieces += self._adapter.split_indices(self.loader, batch, samples)
            if sum(map(self.size_of, pieces)) >= sets * samples and len(pieces) >= sets:
                break
        length = len(pieces) // sets
        if length == 0:
            raise Inconclusive("the dataset has too few samples")
        length = min(length, -(-samples // self.size_of(pieces[0])))
        return [pieces[start * length : (start + 1) * length] for start in range(sets)]

    def start_of(self, batches: list[Any], samples: int) -> list[Any]:
        """Returns the first batch, cut to at most that many samples."""
        return self._adapter.split_indices(self.loader, batches[0], samples)[:1]

    def size_of(self, batch: Any) -> int:
        return len(batch) if self.loader.batch_sampler is not None else 1

    def read(self, programs: Sequence[Sequence[Fetch]], in_process: bool) -> list[list[Hashes]]:
        """Gives each worker one of the programs, which must be equally long, for one epoch."""
        turns = [
            (worker, number, fetch.batches[place], fetch.seed and fetch.seed + place)
            for number, first in enumerate(programs[0])
            for place in range(len(first.batches))
            for worker, fetch in enumerate(program[number] for program in programs)
        ]

        def indices() -> Iterator[Any]:
            for _, _, batch, seed in turns:
                if seed and in_process:
                    loaders.reseed(seed)
                yield _seeding(batch, seed) if seed and not in_process else batch

        workers = 0 if in_process else len(programs)
        batches = self._adapter.fetch(self.loader, self._iterate, workers, indices)
        found: list[list[Hashes]] = [[{} for _ in program] for program in programs]
        for batch, (worker, number, wanted, _) in zip(batches, turns):
            counter = Counter(self.size_of(wanted), self._count_by, 0)
            add_hashes(found[worker][number], batch, counter)
        return found
