"""Names the faults that readings of the same samples show. tuner/faults.go explains each."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .reading import Hashes

# A sequence counts as random once this many of its samples come out differently a second time.
LEAST_DIFFERENCES = 8


@dataclass
class Worker:
    """What one worker delivered in two epochs. All start as copies of the same dataset."""

    # Other samples, as the loader seeds them: at the start of the first epoch, and at its end.
    unseeded: Hashes
    unseeded_again: Hashes
    # The compared samples under our seeds, twice in the first epoch, and once in the second.
    seeded: Hashes
    seeded_again: Hashes
    # The first worker gets there after more samples than before, and the rest after other ones.
    next_epoch: Hashes
    unseeded_next_epoch: Hashes


@dataclass
class InProcess:
    """The compared samples without workers: twice under our seeds, and once under others."""

    seeded: Hashes
    seeded_again: Hashes
    reseeded: Hashes


def _differences(a: list[int], b: list[int]) -> int:
    return sum(x != y for x, y in zip(a, b))


def _seeded(worker: Worker, field: str) -> list[list[int] | None]:
    return [read.get(field) for read in (worker.seeded, worker.seeded_again, worker.next_epoch)]


def suspect_fields(workers: list[Worker], local: InProcess) -> list[str]:
    """The fields that repeat exactly without workers, and that a worker delivered otherwise."""
    return [
        field
        for field, wanted in local.seeded.items()
        if local.seeded_again.get(field) == wanted
        and any(read != wanted for worker in workers for read in _seeded(worker, field))
    ]


def explain_difference(
    field: str, workers: list[Worker], local: InProcess, alone: Hashes, later: Hashes
) -> str | None:
    """`alone` is from a single worker, and `later` without workers after other samples."""
    wanted = local.seeded[field]
    if later.get(field) != wanted:  # a clock that ticks slowly, or a buffer of recent samples
        return None
    by_worker = [_seeded(worker, field) for worker in workers]
    if alone.get(field) == wanted:
        is_steady = all(reads.count(reads[0]) == len(reads) for reads in by_worker)
        return "worker_count" if is_steady else "shared_state"
    all_agree = all(read == alone.get(field) for reads in by_worker for read in reads)
    return "worker_setup" if all_agree and local.reseeded.get(field) == wanted else None


def faults_of_state(workers: list[Worker], sets_epoch: bool) -> set[str]:
    """Finds what a dataset carries from one fetch to the next: changed samples, or a generator."""
    first, second = workers[:2]
    pairs = len(workers) * (len(workers) - 1) / 2
    faults = set()
    for field, seeded in first.seeded.items():
        if field not in first.unseeded:
            continue
        # More pairs of workers give chance more tries.
        least = max(LEAST_DIFFERENCES, min(len(seeded), LEAST_DIFFERENCES + 2 * math.log2(pairs)))
        moves = _differences(seeded, first.seeded_again.get(field, [])) >= least
        if moves and first.next_epoch.get(field) == seeded:
            faults.add("in_place")
            continue
        unseeded = first.unseeded[field]
        ticks_slowly = _differences(unseeded, unseeded[1:]) < len(unseeded) / 4
        if len(set(unseeded)) <= 2 or ticks_slowly:  # a flag or a slow clock agrees by chance
            continue
        in_workers = in_epochs = False
        if _differences(unseeded, first.unseeded_again.get(field, [])) >= least:
            distinct = len({tuple(worker.unseeded.get(field, ())) for worker in workers})
            in_workers = distinct == 1
            in_epochs = first.unseeded_next_epoch.get(field) == unseeded
            if 1 < distinct < len(workers):
                faults.add("worker_count")
        # Draws from the global generators hide a copied one, until they are seeded alike. Unlike
        # a buffer of recent samples, it follows how many came before and not which.
        if moves and second.seeded.get(field) == second.next_epoch.get(field) == seeded:
            in_workers = in_epochs = True
        if in_workers:
            faults.add("draws_in_workers")
        if in_epochs and not sets_epoch:  # the loop may reseed it that way
            faults.add("draws_in_epochs")
    return faults
