"""Compares the samples that the same indices give with workers and without."""

from __future__ import annotations

import contextlib
import os
import re
import time
from typing import Any

from .. import loaders
from . import verdicts
from .forks import Inconclusive, Raised, end_workers, in_fork
from .races import Races
from .reading import Fetch, Hashes, Reader, next_draws

SETS, MOST_SAMPLES = 3, 64
# A set is read this many times in a row: without workers, and then by each worker.
READS_IN_PROCESS, READS_IN_WORKER = 3, 7
# Loading gets a share of the time, or more if it must. The rest is for forks and the next check.
LOADING_SHARE, MOST_LOADING_SHARE = 0.3, 0.8
GUESSED_SECONDS = 0.01
# So many other samples are read first, to see whether a sample follows those before it.
HISTORY_SAMPLES = 2
CACHED_SAMPLES, CACHE_SPEEDUP = 4, 4
# Errors that a shortage causes say nothing about the samples.
SHORTAGE = re.compile(r"(?i)memory|space left|too many|killed|timed out|pickle|CUDA")


class WorkerRaised(Inconclusive):
    """Nothing could be compared, since even one worker cannot read the dataset."""


def compare(reader: Reader, workers: int, seed: int, deadline: float) -> tuple[set[str], int]:
    """Returns the faults and the number of samples, which is 0 if too few fit to show none."""
    loaders.reseed(seed)
    seconds = in_fork(lambda: _time_one_sample(reader), deadline)
    crowding = max(1, workers / (os.cpu_count() or 1))
    reads = READS_IN_PROCESS + READS_IN_WORKER * crowding
    affordable = LOADING_SHARE * (deadline - time.monotonic()) / (reads * seconds)
    least = verdicts.LEAST_DIFFERENCES
    fits_least = affordable / LOADING_SHARE * MOST_LOADING_SHARE > least
    size = min(MOST_SAMPLES, max(least, int(affordable))) if fits_least else 2
    sets = reader.choose(size // 2 * 2, SETS)  # mixup wants batches of even size
    faults = Experiment(reader, workers, sets, seed, deadline).judge()
    return faults, sum(reader.size_of(batch) for s in sets for batch in s) if size >= least else 0


def caches_in_process(reader: Reader, deadline: float) -> bool:
    """Whether samples come far faster a second time, and not owing to a cache that all share."""

    def seconds_of_reads(count: int) -> list[float]:
        loaders.reseed(1)
        opening, timed = reader.choose(CACHED_SAMPLES, 2)
        reader.read([[Fetch(opening[:1])]], in_process=True)
        times = []
        for _ in range(count):
            began = time.perf_counter()
            reader.read([[Fetch(timed)]], in_process=True)
            times.append(time.perf_counter() - began)
        return times

    with contextlib.suppress(Inconclusive):
        first, again = in_fork(lambda: seconds_of_reads(2), deadline)
        if first > CACHE_SPEEDUP * again:
            return in_fork(lambda: seconds_of_reads(1), deadline)[0] > CACHE_SPEEDUP * again
    return False


def _time_one_sample(reader: Reader) -> float:
    """The first fetch may open files and import modules."""
    first, second = reader.choose(2, 2)
    with contextlib.suppress(Exception):
        reader.read([[Fetch(first)]], in_process=True)
        began = time.monotonic()
        reader.read([[Fetch(second)]], in_process=True)
        return (time.monotonic() - began) / 2
    return GUESSED_SECONDS  # it may need its worker_init_fn


class Experiment:
    def __init__(
        self, reader: Reader, workers: int, sets: list[list[Any]], seed: int, deadline: float
    ) -> None:
        self.reader, self.workers, self.deadline = reader, workers, deadline
        self.seed = 1 + seed % 2**31
        compared, self.before, self.other = sets
        self.seeded = Fetch(compared, self.seed)

    def _fork(self, function: Any) -> Any:
        """Every reading starts from the dataset as it is now."""
        return in_fork(function, self.deadline)

    def judge(self) -> set[str]:
        local, faults = None, set()
        with contextlib.suppress(Inconclusive):  # it may need its worker_init_fn
            local, reseeds = self._fork(self._read_in_process)
            faults = {"reseeding"} if reseeds else set()
        workers = self._fork(self._read_with_workers)
        if isinstance(workers, str):
            self._rule_out_other_causes()
            return faults | {workers}
        if not workers[0].seeded:
            raise Inconclusive("its batches cannot be taken apart into samples")
        suspects = verdicts.suspect_fields(workers, local) if local else []
        if local and suspects:
            alone = self._fork(self._read_alone)
            history = Fetch(self.reader.start_of(self.before, HISTORY_SAMPLES))
            later = self.reader.read([[history, self.seeded]], in_process=True)[0][1]
            found = (verdicts.explain_difference(f, workers, local, alone, later) for f in suspects)
            faults.update(filter(None, found))
        if "shared_state" in faults:  # samples that a race has mixed up can look like draws
            return faults
        sets_epoch = hasattr(self.reader.loader.dataset, "set_epoch")
        return faults | verdicts.faults_of_state(workers, sets_epoch)

    def _rule_out_other_causes(self) -> None:
        """A worker fails alone too, if its company was not the cause."""
        try:
            self._fork(self._read_alone)
        except Raised as error:
            raise error if SHORTAGE.search(str(error)) else WorkerRaised(str(error)) from None

    def _read_in_process(self) -> tuple[verdicts.InProcess, bool]:
        """Also says whether fetching resets a global generator, which is then the model's too."""
        twice = self.reader.read([[self.seeded, self.seeded]], in_process=True)[0]
        draws = next_draws()
        reseeded = self.seeded._replace(seed=self.seed + 2**20)
        once = self.reader.read([[reseeded]], in_process=True)[0]
        reseeds = any(a == b for a, b in zip(draws, next_draws()))
        return verdicts.InProcess(*twice, *once), reseeds

    def _read_alone(self) -> Hashes:
        return self.reader.read([[self.seeded]], in_process=False)[0][0]

    def _read_with_workers(self) -> list[verdicts.Worker] | str:
        """Returns a fault's name if the workers raise, or race."""
        races = Races()
        seeded, before, other = self.seeded, Fetch(self.before), Fetch(self.other)
        later = [[before, other, seeded]] + [[other, seeded, other]] * (self.workers - 1)
        try:
            first = self.reader.read([[before, seeded, seeded, before]] * self.workers, False)
            second = self.reader.read(later, False)
        except Exception as error:
            if SHORTAGE.search(str(error).strip().rpartition("\n")[2]):
                raise
            end_workers(error, self.deadline)
            return "worker_count" if "init_fn(worker_id)" in str(error) else "shared_state"
        if races.in_native_code():
            return "shared_state"
        return [
            verdicts.Worker(a[0], a[3], a[1], a[2], b[1 if number else 2], b[0])
            for number, (a, b) in enumerate(zip(first, second))
        ]
