"""Grain's DataLoader, and its datasets. Threads read the source, in each of any processes."""

from __future__ import annotations

import copy
import dataclasses
import functools
import sys
import weakref
from collections.abc import Iterable
from typing import Any, Callable

from ..patching import after_import, loaded_class, wrap
from ..protocol import Config, Facts
from ..source import module_of, stack
from .data import length_of
from .hooks import Hooks, Iterate
from .iterable import Adapter

LOADER, DATASETS = "grain._src.python.data_loader", "grain._src.python.dataset.dataset"
THREADS = "grain._src.python.dataset.transformations.prefetch"


class _GrainAdapter(Adapter):
    state_fixes_workers = keeps_order = True

    def describe(self, loader: Any) -> Facts:
        effective = {k: v for k, v in self.knobs(loader).items() if k in ("workers", "prefetch")}
        for size in self._batch_sizes(loader)[:1]:
            effective["batch_size"] = size
        return Facts(
            effective=effective,
            epoch_samples=0,
            restarts_workers=effective.get("workers", 0) > 0,
            forks_workers=not effective.get("workers"),  # it spawns any
            opaque=True,
            shards=0,
            offers=[],
        )

    def keywords(self, loader: Any) -> dict[str, str]:
        return {
            "workers": "num_workers",
            "prefetch": "per_worker_buffer_size",
            "read_threads": "num_threads",
            "read_ahead": "prefetch_buffer_size",
        }

    def _batch_sizes(self, loader: Any) -> list[int]:
        raise NotImplementedError

    def _read_datasets(self, loader: Any) -> list[Any]:
        """Those of which its threads take the items."""
        raise NotImplementedError

    def loading_keys(self, loader: Any) -> list[int]:
        return list(map(id, self._read_datasets(loader)))

    def repeats_samples(self, loader: Any) -> bool:
        nodes = _ancestry(self._read_datasets(loader))
        sources = sum(length_of(node) or 0 for node in nodes if not node._parents)
        return any((length_of(node) or 0) > sources for node in nodes)

    def retire(self, loader: Any, iterate: Iterate) -> Any:
        return iterate(loader)  # it starts nothing until it is read, and has a state to save

    def close(self, iterator: Any) -> None:
        inner = getattr(iterator, "_iterator", iterator)
        if hasattr(inner, "close"):
            inner.close()


class GrainLoaderAdapter(_GrainAdapter):
    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(LOADER, "DataLoader"))

    def intercept(self, hooks: Hooks) -> None:
        def patch(module: Any) -> None:
            hooks.on_building(module.DataLoader)
            hooks.on_reading(module.DataLoader)

        after_import(LOADER, patch)

    def entry(self, loader: Any, measures: bool) -> str:
        return "DataLoader.__iter__"

    def dataset(self, loader: Any) -> Any:
        return loader._data_source

    def shuffles(self, loader: Any) -> bool:
        return getattr(loader._sampler, "_shuffle", None) is True

    def knobs(self, loader: Any) -> Config:
        return _process_knobs(loader._multiprocessing_options) | _thread_knobs(loader._read_options)

    def keywords(self, loader: Any) -> dict[str, str]:
        own = {"workers": "worker_count", "prefetch": "worker_buffer_size"}
        return super().keywords(loader) | own

    def change(self, loader: Any, config: Config) -> None:
        loader._multiprocessing_options = _with_processes(loader._multiprocessing_options, config)
        loader._read_options = _with_threads(loader._read_options, config)
        loader._dataset = loader._create_dataset()

    def _read_datasets(self, loader: Any) -> list[Any]:
        return _read_by_threads(_ancestry([loader._dataset]))

    def repeats_samples(self, loader: Any) -> bool:
        return getattr(loader._sampler, "_num_epochs", 1) != 1

    def _batch_sizes(self, loader: Any) -> list[int]:
        return [step.batch_size for step in loader._operations if hasattr(step, "batch_size")]


@dataclasses.dataclass
class _Processes:
    """A call of `mp_prefetch`, whose result has the number of processes built in."""

    parent: Any
    options: Any
    call: Callable[[Any, Any], Any]


class GrainDatasetAdapter(_GrainAdapter):
    is_seen_when_read = True

    def __init__(self) -> None:
        self._processes: weakref.WeakKeyDictionary[Any, _Processes] = weakref.WeakKeyDictionary()
        self._configs: weakref.WeakKeyDictionary[Any, Config] = weakref.WeakKeyDictionary()

    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(DATASETS, "IterDataset"))

    def intercept(self, hooks: Hooks) -> None:
        def reading(iterate: Iterate, dataset: Any) -> Any:
            if _is_inside_grain() or not self.knobs(dataset):
                return iterate(dataset)
            hooks.listener.built(dataset)
            return hooks.listener.iterated(self._read, dataset)

        def hook(kind: Any) -> None:
            wrap(kind, "__iter__", reading)
            for child in kind.__subclasses__():
                hook(child)

        def loading(load: Callable[..., Any], stats: Any, parent: Any, index: int) -> Any:
            return hooks.listener.loading(id(parent), functools.partial(load, stats, parent, index))

        def patch(_: Any) -> None:
            wrap(sys.modules.get(THREADS), "_getitem", loading)
            module = sys.modules[DATASETS]
            for kind in module.IterDataset.__subclasses__():
                hook(kind)
            wrap(module.IterDataset, "mp_prefetch", self._starting_processes)
            wrap(module.MapDataset, "__iter__", lambda _, data: iter(data.to_iter_dataset()))

        after_import("grain", patch)

    def _starting_processes(
        self, start: Callable[..., Any], parent: Any, options: Any = None, *args: Any, **kw: Any
    ) -> Any:
        def call(dataset: Any, options: Any) -> Any:
            return start(dataset, options, *args, **kw)

        result = copy.copy(call(parent, options))  # with 0 processes it is the parent itself
        if options is not None and not _is_inside_grain():
            self._processes[result] = _Processes(parent, options, call)
        return result

    def _nodes(self, node: Any) -> list[Any]:
        """The pipeline from its end."""
        parents = [self._processes[node].parent] if node in self._processes else node._parents
        return [node, *(inner for parent in parents for inner in self._nodes(parent))]

    def _readers(self, dataset: Any) -> list[Any]:
        reader = loaded_class(THREADS, "PrefetchIterDataset")
        return [
            n for n in self._nodes(dataset) if isinstance(n, reader) and n not in self._processes
        ]

    def dataset(self, loader: Any) -> Any:
        return next((node._parents[0] for node in self._readers(loader)), None)

    def _read_datasets(self, loader: Any) -> list[Any]:
        return _read_by_threads(self._readers(loader))

    def kind(self, loader: Any) -> list[str]:
        nodes = self._nodes(loader)
        return [type(getattr(nodes[-1], "_source", nodes[-1])).__name__, f"Grain{len(nodes)}"]

    def shuffles(self, loader: Any) -> bool:
        return any("Shuffle" in type(node).__name__ for node in self._nodes(loader))

    def knobs(self, loader: Any) -> Config:
        knobs: Config = {}
        for node in reversed(self._nodes(loader)):
            if node in self._processes:
                knobs.update(_process_knobs(self._processes[node].options))
        for reader in self._readers(loader)[:1]:
            knobs.update(_thread_knobs(reader._read_options))
        return knobs

    def change(self, loader: Any, config: Config) -> None:
        """A pipeline cannot be changed, so it is built anew whenever it is read."""
        self._configs[loader] = config

    def configured(self, loader: Any, config: Config) -> Any:
        present = self.knobs(loader)
        return self._rebuilt(loader, {k: v for k, v in config.items() if v != present.get(k)})

    def _rebuilt(self, node: Any, changes: Config) -> Any:
        if not self.matches(node):
            return node
        if node in self._processes:
            parent, options, call = vars(self._processes[node]).values()
            parent, options = self._rebuilt(parent, changes), _with_processes(options, changes)
            clone = copy.copy(call(parent, options))
            self._processes[clone] = _Processes(parent, options, call)
            return clone
        clone = copy.copy(node)
        clone._parents = tuple(self._rebuilt(parent, changes) for parent in node._parents)
        if hasattr(clone, "_read_options"):
            clone._read_options = _with_threads(clone._read_options, changes)
        return clone

    def _read(self, dataset: Any) -> Any:
        config = self._configs.get(dataset)
        return _read_unhooked(dataset if config is None else self.configured(dataset, config))

    def _batch_sizes(self, loader: Any) -> list[int]:
        return [node._batch_size for node in self._nodes(loader) if hasattr(node, "_batch_size")]

    def describe(self, loader: Any) -> Facts:
        facts = super().describe(loader)
        length = length_of(self.dataset(loader)) or 0
        if length < sys.maxsize // 2**20 and self._batch_sizes(loader):
            is_batched = bool(self._batch_sizes(self.dataset(loader)))
            facts["epoch_samples"] = length * (
                facts["effective"]["batch_size"] if is_batched else 1
            )
        return facts


def _ancestry(nodes: Iterable[Any]) -> list[Any]:
    return [found for node in nodes for found in (node, *_ancestry(node._parents))]


def _read_by_threads(nodes: list[Any]) -> list[Any]:
    reader = loaded_class(THREADS, "PrefetchIterDataset")
    return [node._parents[0] for node in nodes if isinstance(node, reader)]


def _read_unhooked(dataset: Any) -> Any:
    return iter(dataset)


def _is_inside_grain() -> bool:
    return any(
        module_of(frame).startswith("grain.") or frame.f_code is _read_unhooked.__code__
        for frame in stack()
    )


def _process_knobs(options: Any) -> Config:
    return {"workers": options.num_workers, "prefetch": max(1, options.per_worker_buffer_size)}


def _thread_knobs(options: Any) -> Config:
    return {
        "read_threads": int(options.num_threads),
        "read_ahead": int(options.prefetch_buffer_size),
    }


def _with_processes(options: Any, config: Config) -> Any:
    wanted = _process_knobs(options) | config
    return dataclasses.replace(
        options, num_workers=wanted["workers"], per_worker_buffer_size=wanted["prefetch"] or 1
    )


def _with_threads(options: Any, config: Config) -> Any:
    wanted = _thread_knobs(options) | config
    return dataclasses.replace(
        options, num_threads=wanted["read_threads"], prefetch_buffer_size=wanted["read_ahead"]
    )
