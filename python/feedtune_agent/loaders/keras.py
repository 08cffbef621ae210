"""Keras' PyDataset, which gives a batch for each index. Its `workers` are threads or processes."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from ..patching import after_import, wrap
from ..protocol import Config, Facts
from .hooks import Hooks
from .iterable import Adapter

MODULE = "keras.src.trainers.data_adapters.py_dataset_adapter"


class PyDatasetLoader:
    """Keras' adapter for one PyDataset, as an iterable of that dataset's own batches."""

    def __init__(self, of_keras: Any, start: Callable[[Any], Iterator[Any]]) -> None:
        self.of_keras, self.start, self.dataset = of_keras, start, of_keras.py_dataset
        self.num_workers = self.dataset.workers if of_keras.enqueuer else 0
        # A trial's copy has an adapter of its own, whose threads Keras knows nothing of.
        self.owned: Any = None

    def __len__(self) -> int:
        return len(range(self.of_keras.num_batches))

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from self.read(self.dataset)
        finally:
            if self.owned is not None and self.owned.enqueuer:
                self.owned.enqueuer.stop()

    def read(self, dataset: Any) -> Iterator[Any]:
        twin = object.__new__(self.of_keras.__class__)
        vars(twin).update(vars(self.of_keras))
        vars(twin).update(py_dataset=dataset, _standardize_batch=lambda batch: batch)
        return self.start(twin)


class _Indices:
    """With it in the dataset's place, Keras' own code gives the order of a pass."""

    def __init__(self, dataset: Any) -> None:
        self.num_batches = dataset.num_batches

    def __getitem__(self, index: int) -> int:
        return index


class KerasAdapter(Adapter):
    is_seen_when_read = keeps_order = True

    def matches(self, loader: Any) -> bool:
        return type(loader) is PyDatasetLoader

    def intercept(self, hooks: Hooks) -> None:
        known: weakref.WeakKeyDictionary[Any, PyDatasetLoader] = weakref.WeakKeyDictionary()

        def reading(start: Callable[[Any], Iterator[Any]], of_keras: Any) -> Iterator[Any]:
            """It is a generator, since Keras makes iterators that it never reads."""
            if not vars(of_keras).keys() >= {"py_dataset", "enqueuer"}:  # another version's
                yield from start(of_keras)
                return
            if of_keras not in known:
                known[of_keras] = PyDatasetLoader(weakref.proxy(of_keras), start)
            hooks.listener.built(known[of_keras])
            yield from map(
                of_keras._standardize_batch, hooks.listener.iterated(iter, known[of_keras])
            )

        def loading(load: Callable[[int, int], Any], uid: int, index: int) -> Any:
            return hooks.listener.loading(uid, functools.partial(load, uid, index))

        def patch(module: Any) -> None:
            if hasattr(module.PyDatasetAdapter, "_standardize_batch"):
                wrap(module.PyDatasetAdapter, "_get_iterator", reading)
            wrap(module, "get_index", loading)

        after_import(MODULE, patch)

    def can_validate(self, loader: Any) -> bool:
        return not loader.num_workers

    def serial_indices(self, loader: Any) -> Iterator[Any] | None:
        return None if loader.num_workers else iter(loader.read(_Indices(loader.dataset)))

    def loading_keys(self, loader: Any) -> list[int]:
        return [loader.of_keras.enqueuer.uid]

    def kind(self, loader: Any) -> list[str]:
        return [type(loader.dataset).__name__, "PyDataset"]

    def shuffles(self, loader: Any) -> bool:
        return bool(loader.of_keras.shuffle)

    def knobs(self, loader: Any) -> Config:
        return {"workers": loader.num_workers}

    def keywords(self, loader: Any) -> dict[str, str]:
        return {"workers": "workers"}

    def configured(self, loader: Any, config: Config) -> Any:
        dataset, own = copy.copy(loader.dataset), loader.of_keras
        dataset.workers = config.get("workers", loader.num_workers)
        of_keras = own.__class__(dataset, own.class_weight, own.shuffle)
        clone = PyDatasetLoader(of_keras, loader.start)
        clone.owned = of_keras
        return clone

    def describe(self, loader: Any) -> Facts:
        facts = super().describe(loader)
        facts["effective"]["workers"], facts["opaque"] = loader.dataset.workers, True
        return facts

    def reshuffle(self, loader: Any, seed: int) -> None:
        loader.of_keras._epoch = seed % 2**16
