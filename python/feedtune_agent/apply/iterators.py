"""The hooks in PyTorch's iterators. The job keeps its own iterator, sampler and workers."""

from __future__ import annotations

import os
import sys
import threading
import time
import types
from collections.abc import Iterator
from typing import Any, Callable

from .. import failsafe
from ..failsafe import safely
from ..loaders import fastai
from ..patching import after_import, wrap
from . import forking, own_workers, pool, short_passes
from .passes import Pass
from .speculator import Load
from .tuning import Tuning

ATTRIBUTE = "_feedtune_pass"
# The threads that are within a fetch. A loader that a dataset reads is a part of that dataset.
_loading: set[int] = set()


def is_within_loading() -> bool:
    asks = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", bool)
    return forking.is_fork or threading.get_ident() in _loading or bool(asks())


def intercept(tuning_of: Callable[[Any], Tuning | None]) -> None:
    def tuning_here(loader: Any) -> Tuning | None:
        is_a_part = is_within_loading() or short_passes.BASE_SEED in vars(loader)
        return None if is_a_part else tuning_of(loader)

    def begin(iterator: Any, loader: Any) -> None:
        if (last := vars(iterator).pop(ATTRIBUTE, None)) is not None:
            last.close()
        loader = fastai.owner_of(loader)
        if not isinstance(iterator, short_passes.ShortPass) and (tuning := tuning_here(loader)):
            setattr(iterator, ATTRIBUTE, Pass(tuning, iterator, loader))

    def lasting_for(loader: Any) -> Any:
        tuning = tuning_here(loader) if loader.num_workers else None
        return (
            tuning and short_passes.is_wanted(tuning, loader) and (tuning, tuning.state_of(loader))
        )

    def creating(create: Callable[[Any], Any], loader: Any) -> Any:
        if not failsafe.failure and (lasting := safely(lasting_for, loader)):
            return short_passes.iterate(create, loader, *lasting)
        began, iterator = time.perf_counter(), create(loader)
        if (current := _pass_of(iterator)) is not None:
            safely(current.tuning.started, began)
        return iterator

    def starting(start: Callable[..., Any], iterator: Any, loader: Any, *a: Any, **kw: Any) -> None:
        failsafe.raise_pending()
        start(iterator, loader, *a, **kw)
        if short_passes.BASE_SEED in vars(loader):
            iterator._base_seed = vars(loader)[short_passes.BASE_SEED]
        if not failsafe.failure:
            safely(begin, iterator, loader)

    def patch(module: Any) -> None:
        wrap(module.DataLoader, "_get_iterator", creating)
        wrap(module._BaseDataLoaderIter, "__init__", starting)
        wrap(module._BaseDataLoaderIter, "_reset", starting)
        wrap(module._BaseDataLoaderIter, "_next_index", _indexing)
        wrap(module._BaseDataLoaderIter, "__next__", _delivering)
        wrap(module._utils.fetch._MapDatasetFetcher, "fetch", _fetching)
        wrap(module._utils.fetch._IterableDatasetFetcher, "fetch", _fetching)

    failsafe.cleanups.append(pool.close_all)
    after_import("torch.utils.data.dataloader", patch)


class SerialIterator:
    """It gives `dataset[key]` for each key, through the hooks that PyTorch's iterators have."""

    _num_workers, _auto_collation, _dataset_kind = 0, False, 0

    def __init__(self, tuning: Tuning, loader: Any, keys: Iterator[Any]) -> None:
        self._dataset, self._sampler_iter = loader.dataset, keys
        self._dataset_fetcher = types.SimpleNamespace(
            dataset=loader.dataset, collate_fn=_as_it_is, auto_collation=False
        )
        setattr(self, ATTRIBUTE, Pass(tuning, self, loader))

    def __iter__(self) -> SerialIterator:
        return self

    def __next__(self) -> Any:
        return _delivering(SerialIterator._next_data, self)

    def _next_data(self) -> Any:
        key = _indexing(lambda _: next(self._sampler_iter), self)
        return _fetching(_item_of, self._dataset_fetcher, key)


def _item_of(fetcher: Any, key: Any) -> Any:
    return fetcher.dataset[key]


def _as_it_is(batch: Any) -> Any:
    return batch


def _pass_of(holder: Any) -> Pass | None:
    current: Pass | None = getattr(holder, ATTRIBUTE, None)
    is_ours = current is not None and current.pid == os.getpid() and not failsafe.failure
    return current if is_ours else None


def _indexing(next_index: Callable[[Any], Any], iterator: Any) -> Any:
    indices, current = next_index(iterator), _pass_of(iterator)
    advised = None if current is None else safely(_advise, current, iterator, indices)
    return indices if advised is None else advised


def _advise(current: Pass, iterator: Any, indices: Any) -> Any:
    advice = current.advise(indices)
    if hasattr(iterator, "_dataset_fetcher"):
        setattr(iterator._dataset_fetcher, ATTRIBUTE, current)
    return advice and own_workers.with_advice(indices, advice)


def _fetching(load: Load, fetcher: Any, indices: Any) -> Any:
    current = _pass_of(fetcher)
    if current is None:
        return load(fetcher, indices)
    try:
        _loading.add(threading.get_ident())
        return current.fetch(load, fetcher, indices)
    finally:
        _loading.discard(threading.get_ident())


def _delivering(deliver: Callable[[Any], Any], iterator: Any) -> Any:
    failsafe.raise_pending()
    current = _pass_of(iterator)
    if current is None:
        return deliver(iterator)
    safely(current.asked)
    try:
        batch = deliver(iterator)
    except StopIteration:
        safely(current.close)
        raise
    safely(current.delivered, batch)
    return batch
