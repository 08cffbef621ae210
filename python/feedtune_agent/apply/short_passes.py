"""Serves passes of a few batches from a lasting pool, where the job would start workers for each.

PyTorch's workers load a pass from the data as it is at its start. So all its batches are loaded and
validated right then, and a pass that fails can still go to them.
"""

from __future__ import annotations

import copy
import functools
import itertools
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

from .. import failsafe, loaders
from ..failsafe import Refused, safely
from ..loaders.data import length_of
from ..loaders.pytorch import prepares_workers
from . import digests, files, transport
from .advice import Outcome
from .draws import INITIAL, Draws
from .pool import Pool
from .speculator import STALL_SECONDS, STALLED, start_pool
from .worker import Work

if TYPE_CHECKING:
    from .tuning import LoaderState, Tuning

KNOB = "persistent_workers"
# A loader with this attribute stands in for one pass, whose seed it holds.
BASE_SEED = "_feedtune_base_seed"
MOST_BATCHES = 16
Start = Callable[[Any], Any]


def suits(loader: Any) -> bool:
    adapter = loaders.adapter_for(loader)
    if not adapter.fetches_in_pytorch or not getattr(loader, "in_order", True):
        return False
    data = sys.modules["torch.utils.data"]
    if not loader.num_workers or adapter.is_stream(loader) or prepares_workers(loader):
        return False
    if type(loader)._get_iterator is not data.DataLoader._get_iterator:
        return False
    is_short = 0 < (length_of(loader) or 0) < _most_indices(loader)
    return is_short and not loader.persistent_workers and adapter.describe(loader)["forks_workers"]


def _most_indices(loader: Any) -> int:
    """How often its sampler may be asked at the start of a pass, without the job seeing that."""
    data, sampler = sys.modules["torch.utils.data"], loader._index_sampler
    if type(sampler) is data.BatchSampler:
        sampler = sampler.sampler
    is_private = type(sampler) is data.RandomSampler and sampler.generator is None
    is_fixed = is_private or type(sampler) in (data.SequentialSampler, data.DistributedSampler)
    queued: int = loader.num_workers * loader.prefetch_factor
    return max(queued, (MOST_BATCHES + 1) * is_fixed)


class LastingPool:
    """It lasts as long as its loader."""

    def __init__(self) -> None:
        self._pool: Pool | None = None
        self._purpose: tuple[Any, ...] = ()
        self._has_served = self.is_proven = False
        self._longest = 0.0

    def load(self, loader: Any, batches: list[Any], seed: int, tuning: Tuning) -> list[Any]:
        """Returns each batch with its worker's result."""
        pool, seeds = self._valid_pool(loader, tuning), Draws(is_exact=True).seeds(0)
        if pool.snapshot.shared and len(batches) > loader.num_workers * loader.prefetch_factor:
            raise Refused("the job may change its dataset's shared memory within a pass")
        pool.resize(min(len(batches), tuning.wanted["workers"]))
        tasks = [
            pool.submit(
                transport.pack_indices(indices), {**seeds, INITIAL: seed + i % loader.num_workers}
            )
            for i, indices in enumerate(batches)
        ]
        loaded = []
        for task in tasks:
            patience = STALL_SECONDS + 4 * self._longest
            if task is None or (answer := pool.take(task, patience)) is None:
                raise Refused(STALLED)
            result = answer.message
            if result.failure or result.drawn or result.moved or result.has_dropped_connection:
                raise Refused(
                    result.failure or "loading draws random numbers, or uses an open file"
                )
            if changed := files.first_changed(result.files, pool.snapshot.written_files):
                raise Refused(f"{files.name_of(changed)} changes while the job reads it")
            self._longest = max(self._longest, result.seconds)
            loaded.append((pool.unpack(answer), result))
        pool.idle()
        return loaded

    def _valid_pool(self, loader: Any, tuning: Tuning) -> Pool:
        torch = sys.modules["torch"]
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        cache = tuning.caching.use()
        purpose = id(loader.dataset), id(loader.collate_fn), modes, cache
        if self._pool is not None and not self._pool.has_lapsed() and purpose == self._purpose:
            if not (change := self._pool.snapshot.change()):
                self._has_served = True
                return self._pool
            tuning.caveat = f"the job changes {change}"
            if not self._has_served:
                raise Refused(tuning.caveat)
        self.close()
        fetcher = torch.utils.data.dataloader._DatasetKind.create_fetcher(
            0, loader.dataset, loader._auto_collation, loader.collate_fn, loader.drop_last
        )
        work = Work(type(fetcher).fetch, fetcher, {}, {}, torch_threads=1, cache=cache)
        self._pool = start_pool(work, loader.num_workers, is_main=True)
        self._purpose, self._has_served = purpose, False
        if self._pool.snapshot.reach.asks_for_worker:
            raise Refused("its dataset asks which worker it is in")
        return self._pool

    def differences(self, own: Any, ours: Any) -> list[str]:
        shared = self._pool.snapshot.reach.objects if self._pool else {}
        return digests.differences(
            digests.digests_of(own, shared), digests.digests_of(ours, shared)
        )

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None


class Replayed:
    """A sampler that goes on where the job's own has been read to."""

    def __init__(self, indices: Iterator[Any], length: int) -> None:
        self._indices, self._length = indices, length

    def __iter__(self) -> Iterator[Any]:
        return self._indices

    def __len__(self) -> int:
        return self._length


class ShortPass:
    """It is mixed into PyTorch's base iterator, which makes the sampler's and the seed's draws."""

    def begin(self: Any, loader: Any, start: Start, tuning: Tuning, state: LoaderState) -> None:
        """Only the errors of the job's sampler get out, as they would from PyTorch's iterator."""
        self._tuning, self._state, self._own = tuning, state, None
        self._reset(loader, first_iter=True)
        most = _most_indices(loader)
        # Another kind of iterator may go on after its end, where PyTorch asks it again.
        is_plain = type(self._sampler_iter).__module__ == "builtins"
        batches = list(itertools.islice(self._sampler_iter, most)) if is_plain else []
        is_whole = is_plain and len(batches) < most
        self._loader, self._start, self._batches, self._is_audit = loader, start, batches, False
        self._ours = deque(safely(self._load, loader, batches, is_whole) or ())
        if self._is_audit or len(self._ours) < len(batches) or not is_whole:
            self._start_own()

    def _start_own(self: Any) -> Any:
        clone = copy.copy(self._loader)
        rest = Replayed(itertools.chain(self._batches, self._sampler_iter), len(self._batches))
        spare = sys.modules["torch"].Generator()
        name = "batch_sampler" if self._auto_collation else "sampler"
        vars(clone).update({name: rest, "generator": spare, BASE_SEED: self._base_seed})
        self._own = self._start(clone)
        return self._own

    def _is_stale(self: Any) -> bool:
        """PyTorch's workers would have read this batch's files only a few steps ago."""
        changed = files.first_changed(self._ours[0][1].files)
        if changed and self._num_yielded >= self._loader.num_workers * self._loader.prefetch_factor:
            self._give_up(f"{files.name_of(changed)} changes while the job reads it")
            return True
        return False

    def _load(self: Any, loader: Any, batches: list[Any], is_whole: bool) -> list[Any]:
        try:
            if not is_whole:
                raise Refused("its sampler may give more batches than its length says")
            loaded: list[Any] = self._state.lasting.load(
                loader, batches, self._base_seed, self._tuning
            )
        except (Refused, OSError) as reason:
            if failsafe.is_the_jobs(reason):
                raise
            self._give_up(failsafe.reason_of(reason))
            return []
        self._is_audit = not self._state.lasting.is_proven or self._tuning.takes_audit()
        return loaded

    def _give_up(self: Any, reason: str) -> None:
        self._state.lasting.close()
        self._tuning.end_persistence(reason)

    def _next_data(self: Any) -> Any:
        safely(self._tuning.ask)
        if self._own is None and self._ours and safely(self._is_stale):
            self._ours.clear()
            own = self._start_own()
            for _ in range(self._num_yielded):  # these have no effect, as their validation showed
                next(own)
        try:
            if self._own is not None:
                batch = next(self._own)
            elif not self._ours:
                raise StopIteration
            elif self._pin_memory:
                pinning = sys.modules["torch.utils.data._utils.pin_memory"]
                batch = pinning.pin_memory(self._ours[0][0], self._pin_memory_device)
            else:
                batch = self._ours[0][0]
        except StopIteration:
            safely(self._tuning.end_pass)
            raise
        safely(self._delivered, batch)
        return batch

    def _delivered(self: Any, batch: Any) -> None:
        tuning, outcome = self._tuning, Outcome(self._tuning.own, -1)
        if self._ours:
            ours, result = self._ours.popleft()
            outcome = Outcome(tuning.wanted, -1, result.seconds, result.ready_at, result.cpu)
            outcome.is_validated, outcome.cache = not self._is_audit, result.cache
            if self._is_audit and (fields := self._state.lasting.differences(batch, ours)):
                self._ours.clear()
                self._give_up(f"a persistent worker's {fields[0]} differed from the job's own")
            elif self._is_audit and not self._ours:
                self._state.lasting.is_proven = True
                outcome.audit = time.perf_counter() - self.began
        tuning.note(outcome, self._state)
        tuning.delivered(outcome, batch, 0)


@functools.cache
def _iterator_class() -> type:
    base = sys.modules["torch.utils.data.dataloader"]._BaseDataLoaderIter
    return type("_MultiProcessingDataLoaderIter", (ShortPass, base), {})


def is_wanted(tuning: Tuning | None, loader: Any) -> bool:
    """Lasting workers would have to do without the copies of slow files."""
    if tuning is None or tuning.reading.findings is not None:
        return False
    return KNOB in tuning.wanted["added"] and suits(loader)


def iterate(start: Start, loader: Any, tuning: Tuning, state: LoaderState) -> Any:
    began = time.perf_counter()
    iterator = _iterator_class()(loader)
    iterator.began = began
    safely(tuning.begin_pass, loader)
    iterator.begin(loader, start, tuning, state)
    safely(tuning.started, began)
    return iterator
