"""PyTorch's DataLoader, and the subclasses that iterate as it does."""

from __future__ import annotations

import atexit
import copy
import functools
import inspect
import itertools
import sys
from collections.abc import Iterable
from multiprocessing.process import BaseProcess
from typing import Any

from .. import knobs as added
from ..errors import UsageError
from ..patching import after_import
from ..protocol import Config
from ..source import names_in
from .data import shards_of
from .hooks import Hooks
from .iterable import Adapter
from .torch_workers import WORKER_ITERATORS

CANNOT_RESIZE = UsageError(
    "the loader's batches are not made by a sampler that follows its batch_size",
    "Leave out --batch-size, or tune a factory, or give the script a {batch_size} placeholder.",
)
# Their worker_init_fn only seeds.
SEEDING_LIBRARIES = ("transformers.", "lightning.", "lightning_fabric.", "pytorch_lightning.")
# A `set_epoch` beside one of these picks an order. Any other may be a curriculum.
SHUFFLE_ATTRIBUTES = ("shuffle", "seed", "initial_seed")
MOST_NESTED_SAMPLERS = 8


@functools.cache
def inherited_entry(kind: type) -> str:
    """The method of DataLoader through which a class gets its batches, or "" if there is none."""
    base = sys.modules["torch.utils.data"].DataLoader
    own = [parent for parent in kind.__mro__ if parent not in base.__mro__]
    if not any("__iter__" in vars(parent) for parent in own):
        return "__iter__"
    methods = (inspect.unwrap(m) for parent in own for m in vars(parent).values() if callable(m))
    used = {name for m in methods if inspect.isfunction(m) for name in names_in(m.__code__)}
    return next((name for name in ("__iter__", "_get_iterator") if name in used), "")


def _rebind_seeding(loader: Any) -> None:
    """The Trainer adds count x rank to each worker's seed, so an old count has ranks share some."""
    seed = loader.worker_init_fn
    is_bound = isinstance(seed, functools.partial) and "num_workers" in seed.keywords
    if is_bound and getattr(seed.func, "__module__", "").startswith(SEEDING_LIBRARIES):
        loader.worker_init_fn = functools.partial(seed, num_workers=loader.num_workers)


def prepares_workers(loader: Any) -> bool:
    """Whether its worker_init_fn may do more than seed."""
    prepare = getattr(loader.worker_init_fn, "func", loader.worker_init_fn)
    module = getattr(prepare, "__module__", None) or ""
    return prepare is not None and not module.startswith(SEEDING_LIBRARIES)


class TorchAdapter(Adapter):
    reads_as_is = fetches_in_pytorch = True

    def matches(self, loader: Any) -> bool:
        data = sys.modules.get("torch.utils.data")
        return data is not None and isinstance(loader, data.DataLoader)

    def intercept(self, hooks: Hooks) -> None:
        def patch(data: Any) -> None:
            hooks.on_building(data.DataLoader)
            hooks.on_reading(data.DataLoader)
            hooks.on_reading(data.DataLoader, "_get_iterator")

        if type(self) is TorchAdapter:  # the others' loaders pass through these too
            after_import("torch.utils.data", patch)

    def entry(self, loader: Any, measures: bool) -> str:
        return f"DataLoader.{inherited_entry(loader.__class__)}"

    def is_relay(self, loader: Any) -> bool:
        return type(loader.dataset).__module__.startswith("keras.")

    def kind(self, loader: Any) -> list[str]:
        return [type(loader.dataset).__name__, type(loader.sampler).__name__]

    def shuffles(self, loader: Any) -> bool:
        sampler = loader.sampler
        return "Random" in type(sampler).__name__ or getattr(sampler, "shuffle", None) is True

    def knobs(self, loader: Any) -> Config:
        knobs = {
            "workers": int(loader.num_workers),
            "prefetch": int(loader.prefetch_factor or 2),
            "pin_memory": bool(loader.pin_memory),
            "persistent_workers": bool(loader.persistent_workers),
        }
        for _, sampler in self.batch_samplers(loader)[-1:]:
            if isinstance(vars(sampler).get("batch_size"), int):
                knobs["batch_size"] = sampler.batch_size
        return knobs

    def extra_knobs(self, loader: Any) -> Config:
        knobs = {**added.OFF, **added.active(loader)}
        is_indexed = not self.is_stream(loader) and loader.batch_sampler is not None
        if not (is_indexed and added.fetch_threads.fetches_singly(loader.dataset)):
            del knobs["fetch_threads"]
        if not added.reuse_memory.is_available():
            del knobs["reuse_memory"]
        if self.reads_as_is and hasattr(loader, "in_order"):
            knobs["in_order"] = bool(loader.in_order)
        return knobs

    def change(self, loader: Any, config: Config) -> None:
        further = {knob: config[knob] for knob in self.extra_knobs(loader) if knob in config}
        added.change(loader, further)
        if "in_order" in further:
            vars(loader)["in_order"] = further["in_order"]
        present = self.knobs(loader)
        wanted = {**present, **config}
        has_workers = wanted["workers"] > 0
        # DataLoader forbids setting these once it is built.
        vars(loader).update(
            num_workers=wanted["workers"],
            prefetch_factor=wanted["prefetch"] if has_workers else None,
            persistent_workers=wanted.get("persistent_workers", False) and has_workers,
            pin_memory=wanted["pin_memory"],
            timeout=loader.timeout if has_workers else 0,
        )
        self.stop_workers(loader)
        _rebind_seeding(loader)
        if not has_workers:
            loader.multiprocessing_context = None
        if wanted.get("batch_size") != present.get("batch_size"):
            if "batch_size" not in present:
                raise CANNOT_RESIZE
            self._resize(loader, wanted["batch_size"])

    def batch_samplers(self, loader: Any) -> list[tuple[str, Any]]:
        """The batch sampler and those nested in it, outermost first, each with its attribute."""
        chain, sampler = [], loader.batch_sampler
        while hasattr(sampler, "__dict__"):
            chain.append(("batch_sampler", sampler))
            sampler = getattr(sampler, "batch_sampler", None)
        return chain

    def _resize(self, loader: Any, size: int) -> None:
        holders = [loader]
        for name, sampler in self.batch_samplers(loader):
            vars(holders[-1])[name] = clone = copy.copy(sampler)
            holders.append(clone)
        for holder in holders:
            if isinstance(vars(holder).get("batch_size"), int):
                vars(holder)["batch_size"] = size

    def is_stream(self, loader: Any) -> bool:
        return isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)

    def shards(self, loader: Any) -> int:
        return shards_of(loader.dataset) if self.is_stream(loader) else 0

    def may_shard_unasked(self, loader: Any) -> bool:
        is_pipe = isinstance(loader.dataset, sys.modules["torch.utils.data"].IterDataPipe)
        # Without workers the script's own worker_init_fn has had no chance to ask.
        return is_pipe or (prepares_workers(loader) and loader.num_workers == 0)

    def indices(self, loader: Any) -> Iterable[Any] | None:
        return None if self.is_stream(loader) else loader.batch_sampler

    def ends_at_length(self, loader: Any) -> bool:
        beyond = itertools.islice(loader._index_sampler, len(loader), None)
        return self.is_stream(loader) or not any(True for _ in beyond)

    def reshuffle(self, loader: Any, seed: int) -> None:
        holders = [loader.dataset] if self.is_stream(loader) else []
        for holder in (loader.sampler, loader.batch_sampler):
            for _ in range(MOST_NESTED_SAMPLERS):
                holders.append(holder)
                holder = getattr(holder, "batch_sampler", getattr(holder, "sampler", None))
        for holder in holders:
            if hasattr(holder, "set_epoch") and any(hasattr(holder, a) for a in SHUFFLE_ATTRIBUTES):
                holder.set_epoch(seed % 2**16)
        generators = [getattr(holder, "generator", None) for holder in (loader, *holders)]
        for generator in {g for g in generators if isinstance(g, sys.modules["torch"].Generator)}:
            # Adding keeps the ranks' generators as like or unlike as they were.
            generator.manual_seed((generator.initial_seed() + seed) % 2**63)

    def worker_pids(self, iterator: Any) -> list[int]:
        workers = getattr(iterator, "_workers", ())  # some libraries put threads there
        return [w.pid for w in workers if isinstance(w, BaseProcess) and w.pid and w.is_alive()]

    def stop_workers(self, loader: Any) -> None:
        vars(loader)["_iterator"] = None

    def close(self, iterator: Any) -> None:
        """With pinned memory, older versions keep each persistent worker's pipes until exit."""
        for module, name in WORKER_ITERATORS.items():
            kind = getattr(sys.modules.get(module), name, None)
            if hasattr(kind, "_clean_up_worker"):
                atexit.unregister(kind._clean_up_worker)  # type: ignore[union-attr]


class SelfIteratingAdapter(TorchAdapter):
    """For a subclass that a job must iterate itself, with no copy in between.

    It keeps its workers as long as it did, since restarting them draws from the job's generator.
    """

    reads_as_is = False

    def knobs(self, loader: Any) -> Config:
        knobs = super().knobs(loader)
        del knobs["persistent_workers"]
        return knobs

    def change(self, loader: Any, config: Config) -> None:
        super().change(loader, {"persistent_workers": loader.persistent_workers, **config})

    def least_workers(self, loader: Any) -> int:
        return min(1, int(loader.num_workers))
