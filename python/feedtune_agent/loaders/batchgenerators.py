"""The augmenter of nnU-Net: an endless iterator with processes of its own, and no fixed order."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from ..patching import after_import, loaded_class, wrap
from ..protocol import Config, Facts
from .hooks import Hooks
from .iterable import Adapter

MODULE = "batchgenerators.dataloading.nondet_multi_threaded_augmenter"
CLASS, READING = "NonDetMultiThreadedAugmenter", "_feedtune_reading"


def _batches_of(loader: Any) -> Iterator[Any]:
    """The loader holds the result, and ends its processes only once nothing holds the loader."""
    take, found = inspect.unwrap(loaded_class(MODULE, CLASS).__next__), weakref.ref(loader)
    return (take(found()) for _ in iter(bool, True))


class AugmenterAdapter(Adapter):
    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(MODULE, CLASS))

    def intercept(self, hooks: Hooks) -> None:
        def taking(_: Callable[[Any], Any], loader: Any) -> Any:
            if READING not in vars(loader):
                vars(loader)[READING] = hooks.listener.iterated(_batches_of, loader)
            try:
                return next(vars(loader)[READING])
            except BaseException:  # it has ended the generator, and the job may go on
                del vars(loader)[READING]
                raise

        def patch(module: Any) -> None:
            hooks.on_building(getattr(module, CLASS))
            wrap(getattr(module, CLASS), "__next__", taking)

        after_import(MODULE, patch)

    def dataset(self, loader: Any) -> Any:
        return loader.generator

    def loading_keys(self, loader: Any) -> list[int]:
        return []

    def least_workers(self, loader: Any) -> int:
        return 1

    def knobs(self, loader: Any) -> Config:
        return {"workers": loader.num_processes}

    def keywords(self, loader: Any) -> dict[str, str]:
        return {"workers": "num_processes"}

    def change(self, loader: Any, config: Config) -> None:
        """A further process has no seed, since any that it shared would repeat the draws."""
        workers = loader.num_processes = config.get("workers", loader.num_processes)
        loader.seeds = [*loader.seeds, *[None] * workers][:workers]

    def configured(self, loader: Any, config: Config) -> Any:
        clone = object.__new__(type(loader))
        vars(clone).update(vars(loader))
        vars(clone).pop(READING, None)
        own = loader.transform, loader.num_processes, loader.num_cached, loader.seeds
        start = inspect.unwrap(loaded_class(MODULE, CLASS).__init__)
        start(clone, loader.generator, *own, loader.pin_memory, loader.wait_time)
        self.change(clone, config)
        return clone

    def describe(self, loader: Any) -> Facts:
        facts = super().describe(loader.generator)
        facts["effective"].update(self.knobs(loader))
        facts["epoch_samples"] = 0
        return facts

    def stop_workers(self, loader: Any) -> None:
        loader._finish()
