"""Caches whole samples. Only a guarded worker stores one: it shows that loading has no effect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from ..ahead import opening
from ..apply import files
from ..apply.snapshot import Snapshot
from ..patching import loaded_class
from . import entries, entropy, memo
from .entries import Context, Entry
from .fingerprint import Fingerprint
from .keys import Uncacheable
from .memo import Scope, Stopwatch, attempt

if TYPE_CHECKING:
    from ..apply.guard import Guard

KIND = "whole samples"
UNREADABLE = "the dataset holds over 256 MiB of arrays, or an object that cannot be read"


def loads_one_by_one(dataset: Any) -> bool:
    """A sample from `__getitems__` may depend on the others of its batch."""
    while type(dataset) is loaded_class("torch.utils.data", "Subset"):
        dataset = dataset.dataset
    return not getattr(type(dataset), "__getitems__", None)


def fingerprint_of(snapshot: Snapshot, rank: int) -> Fingerprint:
    if obstacle_of(snapshot) != UNREADABLE:
        raise Uncacheable
    return Fingerprint(snapshot, rank)


def obstacle_of(snapshot: Snapshot) -> str:
    """Says why there is no fingerprint."""
    if snapshot.reach.generators:
        return "its transforms draw random numbers"
    if name := entropy.hidden_in(snapshot.reach):
        return f"its code uses {name}, whose result may differ in each epoch"
    return "the dataset has shared memory" if snapshot.has_shared_memory() else UNREADABLE


def _signature_of(lookup: files.Lookup) -> files.Signature:
    known = opening.identity_of(lookup.file) if lookup.follows_links else None
    return known[:5] if known else files.signature_of(lookup)


def _find(scope: Scope, key: bytes) -> Entry | None:
    entry = scope.find(key)
    is_valid = entry and all(_signature_of(f) == was for f, was in entry.files.items())
    return entry if is_valid else None


def _audit(scope: Scope, entry: Entry, sample: Any, context: Context) -> None:
    if not files.first_changed(entry.files):
        scope.audit(KIND, entry, sample, context)


def cached_batch(
    scope: Scope, fingerprint: Fingerprint, fetcher: Any, indices: Any, is_audited: bool
) -> Callable[[Any, Any], Any] | None:
    """Returns what stands in for the fetcher's own method, if the cache has all of a batch.

    Such a batch needs no worker, and the job's collate function runs where it always does.
    """
    is_batched, context, watch = fetcher.auto_collation, fingerprint.context, Stopwatch()
    if is_batched and (type(indices) not in (list, tuple) or not indices):
        return None
    wanted, found = indices if is_batched else [indices], list[Entry]()
    for index in wanted:
        if (entry := _find(scope, fingerprint.key_of(index))) is None:
            return None
        found.append(entry)
    samples = [entry.value(context) for entry in found]
    is_audited = is_audited or scope.takes_audit(found[0])
    spared = sum(entry.seconds for entry in found[is_audited:])
    scope.note_hit(KIND, spared - watch.seconds())

    def fetch(fetcher: Any, _: Any) -> Any:
        if is_audited:
            samples[0] = fetcher.dataset[wanted[0]]
            attempt(_audit, scope, found[0], samples[0], context)
        if scope.tally.mismatch:
            samples[1:] = [fetcher.dataset[index] for index in wanted[1:]]
        return fetcher.collate_fn(samples if is_batched else samples[0])

    return fetch


class CachedDataset:
    """What a guarded worker takes for the dataset."""

    def __init__(self, dataset: Any, fingerprint: Fingerprint, guard: Guard) -> None:
        self._dataset, self._fingerprint, self._guard = dataset, fingerprint, guard
        self._loaded: list[tuple[bytes, Entry]] = []
        self._is_audited, self._hits, self._unrepeatable = False, 0, 0
        entropy.watch(guard.note_unrepeatable)

    def __getitem__(self, index: Any) -> Any:
        scope, context, watch = memo.current(), self._fingerprint.context, Stopwatch()
        if scope is None:
            return self._dataset[index]
        key = attempt(self._fingerprint.key_of, index)
        entry = attempt(_find, scope, key) if key else None
        # A state in a native library shows only to an audit, so each worker begins with one.
        if self._is_audited and (hit := scope.hit(KIND, entry, context, watch)):
            self._hits += 1
            return hit[0]
        self._guard.begin_sample()
        watch = Stopwatch()
        with scope.nested():
            sample = self._dataset[index]
        seconds, read = watch.seconds(), self._guard.files_of_sample()
        if not key or read is None:
            self._unrepeatable += 1
        elif entry:
            self._is_audited = True
            attempt(_audit, scope, entry, sample, context)
        elif attempt(scope.store.has_room) and not attempt(self._hold, key, sample, seconds, read):
            self._unrepeatable += 1
        return sample

    def _hold(self, key: bytes, sample: Any, seconds: float, read: dict[Any, Any]) -> bool:
        """The collate function may change the sample in place."""
        entry = entries.entry_of(sample, seconds, self._fingerprint.context)
        if not memo.is_worth(seconds, entry.size()):
            return False
        copies = [bytes(block) for block in entry.blocks]
        self._loaded.append((key, entry._replace(files=read, blocks=copies)))
        return True

    def finish_batch(self, scope: Scope, has_drawn: bool) -> None:
        """Call it once the batch has passed its validation."""
        is_in_vain = self._unrepeatable > 0 and not (self._loaded or self._hits)
        scope.tally.is_unrepeatable = has_drawn or is_in_vain
        scope.tally.obstacle = self._guard.unrepeatable if is_in_vain else ""
        for key, entry in () if has_drawn else self._loaded:
            attempt(scope.keep, key, entry)
        self._loaded, self._hits, self._unrepeatable = [], 0, 0
