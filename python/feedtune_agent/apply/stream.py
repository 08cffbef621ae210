"""Speeds up a stream that repeats itself, and delivers its samples in the job's own order.

A stream has no indices to validate by, so a pass that the job reads itself is the reference. In a
later pass from the same state, workers read their shards as PyTorch's would, and each sample is
delivered at the place where the reference had it. The job collates them itself.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import mmap
import os
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .. import failsafe
from ..ahead import shards
from ..cache import libraries
from ..cache.memo import Tally
from ..failsafe import Refused, safely
from ..measure import payload
from ..protocol import Settings
from ..script.saying import say_on_any_rank
from . import digests, files, profiling, transport
from .advice import Advice, Outcome
from .draws import Draws, global_generators
from .rollback import Rollback
from .speculator import STALL_SECONDS, STALLED, Load, start_pool
from .worker import Result, Work

if TYPE_CHECKING:
    from .tuning import Tuning

MOST_SAMPLES = 1 << 20
# The workers run ahead by as many samples as fit into this, since a shard may come much later.
AHEAD_BYTES = 512 << 20
CHUNK_SAMPLES, CHUNK_SECONDS = 64, 0.05
REMEDY = "if another order will do, give the script the num_workers that `feedtune tune` finds"


def with_extras(load: Load, advice: Advice, outcome: Outcome) -> Load:
    """Has a stream's batch cached, read ahead and profiled, as the advice says."""
    load = profiling.profiled(load, outcome.keep) if advice.profiles else load
    if advice.cache:
        load = safely(libraries.cached, load, advice.cache, outcome.cache) or load
    return shards.with_shards(load, advice.ticket, outcome.ahead)


def digest_of(sample: Any) -> bytes:
    return hashlib.sha256(repr(sorted(digests.digests_of(sample).items())).encode()).digest()[:16]


class Reference:
    """The job's own iterator, whose samples are noted as they pass."""

    def __init__(self, own: Iterator[Any], work: Work) -> None:
        self._own, self._generators = own, global_generators().values()
        self.dataset = work.fetcher.dataset
        # It has no workers. Its fork is what shows a later change to a large dataset.
        self.pool = start_pool(work, 0, is_main=True)
        self.digests: list[bytes] = []
        self.is_whole, self.failure = False, ""
        self.seconds, self.sample_bytes = 0.0, 1

    def __iter__(self) -> Reference:
        return self

    def __next__(self) -> Any:
        if self.failure or failsafe.failure:
            return next(self._own)
        marks, began = safely(self._marks), time.perf_counter()
        try:
            sample = next(self._own)
        except StopIteration:
            self.is_whole = True
            raise
        except BaseException:
            self.failure = "reading the stream raises"
            raise
        self.seconds += time.perf_counter() - began
        safely(self._note, sample, marks)
        return sample

    def _marks(self) -> list[Any]:
        return [generator.mark() for generator in self._generators]

    def _note(self, sample: Any, marks: list[Any]) -> None:
        self.digests.append(digest_of(sample))
        weight = payload.weigh(sample)
        self.sample_bytes = max(
            self.sample_bytes, round(weight["private_bytes"] + weight["shared_bytes"])
        )
        if marks != self._marks():
            self.failure = "the stream draws random numbers, so each pass differs from the last"
        elif len(self.digests) > MOST_SAMPLES:
            self.failure = f"the stream has over {MOST_SAMPLES:,} samples"

    def check(self) -> None:
        if change := self.pool.snapshot.change():
            self.failure = self.failure or f"{change} changes within a pass or between two"
        if self.failure:
            raise Refused(self.failure)


class Shard:
    """A worker's `load`. A call returns its next samples by place, and whether it has ended."""

    def __init__(self, reference: Reference, workers: int, delivered: Any) -> None:
        self._digests, self._workers, self._delivered = reference.digests, workers, delivered
        self._window = AHEAD_BYTES // reference.sample_bytes
        self._samples: Iterator[Any] | None = None
        self._place, self._has_ended = -1, False

    def __call__(self, fetcher: Any, number: int) -> tuple[dict[int, Any], bool]:
        if self._samples is None:
            module: Any = sys.modules["torch.utils.data._utils.worker"]
            seed, data = sys.modules["torch"].initial_seed(), fetcher.dataset
            known = {"id": number, "num_workers": self._workers, "seed": seed, "dataset": data}
            module._worker_info = module.WorkerInfo(**known)
            self._samples = itertools.chain(data)  # which calls its `__iter__` only once
        while self._has_ended or self._place > self._delivered[0] + self._window:
            time.sleep(CHUNK_SECONDS)
        chunk, end = [], time.monotonic() + CHUNK_SECONDS
        for sample in self._samples:
            chunk.append(sample)
            if len(chunk) == CHUNK_SAMPLES or time.monotonic() > end:
                break
        else:
            self._has_ended = True
        return {self._place_of(sample): sample for sample in chunk}, self._has_ended

    def _place_of(self, sample: Any) -> int:
        try:
            self._place = self._digests.index(digest_of(sample), self._place + 1)
        except ValueError:
            raise Refused(
                "a worker reads other samples than the job did, or in another order"
            ) from None
        return self._place


class ValidatedPass:
    """Takes the place of the job's own iterator, which catches up if a sample fails."""

    def __init__(self, own: Iterator[Any], reference: Reference, work: Work, workers: int) -> None:
        self._own, self._reference, self._pid = own, reference, os.getpid()
        self._delivered = memoryview(mmap.mmap(-1, 8)).cast("q")
        shard = Shard(reference, workers, self._delivered)
        self._pool = start_pool(work._replace(load=shard, is_stream=True), workers, is_main=True)
        self._rollback = Rollback(self._pool.snapshot.reach)
        seeds = Draws(is_exact=True).seeds(0)
        tasks = [
            self._pool.submit(transport.pack_indices(n), seeds, fresh_with_threads=1)
            for n in range(workers)
        ]
        # The place that each running worker has reached.
        self._reached = {task: -1 for task in tasks if task is not None}
        self._ready: dict[int, tuple[Any, Result, float]] = {}
        self._checked: set[int] = set()
        self._count, self._is_own = 0, False
        self._held_back: deque[Any] = deque()
        self.failure, self.seconds, self.tally = "", 0.0, Tally()

    def __iter__(self) -> ValidatedPass:
        return self

    def __next__(self) -> Any:
        if not (self._is_own or self.failure or failsafe.failure) and os.getpid() == self._pid:
            found = safely(self._guarded, self._take)
            if found is not None:
                self._count += len(found)
                if not found:
                    safely(self.close)
                return next(iter(found))
        if not self._is_own:
            self._catch_up()
        return self._held_back.popleft() if self._held_back else next(self._own)

    def check(self) -> None:
        """Call it before each batch."""
        self._checked.clear()
        if not self.failure and (change := self._pool.snapshot.change()):
            self.failure = f"the job changes {change}"

    def close(self) -> None:
        self._pool.close()

    def _guarded(self, step: Any) -> Any:
        try:
            return step()
        except (Refused, OSError) as reason:
            if failsafe.is_the_jobs(reason):
                raise
            self.failure = failsafe.reason_of(reason)

    def _take(self) -> list[Any]:
        """Returns the next sample in a list, which is empty at the end."""
        place = self._delivered[0] = self._count
        # A worker that has yet to pass this place may be about to try a side effect before it.
        while behind := [task for task, reached in self._reached.items() if reached < place]:
            self._receive(behind[0])
        if place == len(self._reference.digests):
            return []
        if place not in self._ready:
            raise Refused("the workers' shards leave samples out")
        sample, result, seconds = self._ready.pop(place)
        if id(result) not in self._checked and (changed := files.first_changed(result.files)):
            raise Refused(f"{files.name_of(changed)} changes while the job reads it")
        self._checked.add(id(result))
        self.seconds += seconds
        return [sample]

    def _receive(self, task: int) -> None:
        answer = self._pool.take(task, STALL_SECONDS + self._reference.seconds, is_last=False)
        if answer is None:
            raise Refused(STALLED)
        if answer.message.failure or answer.message.drawn or answer.message.moved:
            raise Refused(
                answer.message.failure or "the stream draws random numbers, or reads an open file"
            )
        (samples, has_ended), result = (
            self._pool.unpack(answer),
            answer.message._replace(packed=b""),
        )
        self.tally.add(result.cache)
        for place in (place for place in samples if place >= self._count):
            self._ready.setdefault(place, (samples[place], result, result.seconds / len(samples)))
        self._reached[task] = max(samples, default=0)
        if has_ended:
            del self._reached[task]

    def _catch_up(self) -> None:
        """Reads past what was delivered, with the dataset as it was then."""
        self._is_own, self._ready = True, {}
        safely(self.close)
        known = set(self._reference.digests)
        owed, skipped, unknown = Counter(self._reference.digests[: self._count]), 0, 0
        with self._rollback.applied() if self._count else contextlib.nullcontext():
            while skipped < self._count and (sample := next(self._own, self)) is not self:
                digest = safely(digest_of, sample)
                if digest in known and not owed[digest]:  # it has been shuffled without a seed
                    self._held_back.append(sample)
                    continue
                skipped, unknown = (
                    skipped + 1,
                    unknown + (digest is not None and digest not in known),
                )
                owed[digest] -= 1  # type: ignore[index]
        if unknown:
            say_on_any_rank(
                f"warning: a stream's data changed within a pass, which goes on after its first"
                f" {self._count} samples as they are now"
            )


class StreamReader:
    """It serves all passes over one loader."""

    def __init__(self) -> None:
        self._reference: Reference | None = None

    def fetch(
        self, load: Load, fetcher: Any, indices: Any, advice: Advice, tuning: Tuning
    ) -> tuple[Any, Outcome]:
        safely(
            self._before_batch, Work(load, fetcher, {}, {}, 1, cache=advice.cache), advice, tuning
        )
        source, began = fetcher.dataset_iter, time.perf_counter()
        try:
            batch = load(fetcher, indices)
        finally:
            if isinstance(source, ValidatedPass) and source.failure:
                safely(self._give_up, tuning, source.failure)
        now = time.perf_counter()
        if not isinstance(source, ValidatedPass) or source.failure:
            return batch, Outcome(tuning.own, -1, now - began, now)
        seconds, source.seconds = source.seconds, 0
        tally, source.tally = source.tally, Tally()
        return batch, Outcome(self._settings, -1, seconds, now, is_validated=True, cache=tally)

    def _give_up(self, tuning: Tuning, reason: str) -> None:
        self._reference = None
        tuning.keep(f"{reason}; {REMEDY}")

    def _before_batch(self, work: Work, advice: Advice, tuning: Tuning) -> None:
        source = work.fetcher.dataset_iter
        try:
            if isinstance(source, (Reference, ValidatedPass)):
                source.check()
            elif advice.position == 0 and tuning.wanted["workers"]:
                work.fetcher.dataset_iter = self._source(source, work, tuning.wanted)
        except (Refused, OSError) as reason:
            if failsafe.is_the_jobs(reason):
                raise
            self._give_up(tuning, failsafe.reason_of(reason))

    def _source(self, own: Any, work: Work, wanted: Settings) -> Iterator[Any]:
        if hasattr(own, "state_dict") or hasattr(own, "get_state"):
            raise Refused("the job can save the stream's position")
        reference, self._settings = self._reference, wanted
        if reference is not None and reference.dataset is work.fetcher.dataset:
            if not reference.is_whole:
                raise Refused(
                    "the job reads no whole pass, against which another could be validated"
                )
            reference.check()
            return ValidatedPass(own, reference, work, wanted["workers"])
        libraries.install()  # later it would count as a change of the dataset
        self._reference = Reference(own, work)
        return self._reference
