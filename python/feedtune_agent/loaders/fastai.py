"""fastai's DataLoader, which hands PyTorch's iterators a stand-in for itself."""

from __future__ import annotations

import copy
from typing import Any, Callable

from ..patching import after_import, loaded_class, wrap
from ..protocol import Config, Facts
from .data import length_of
from .hooks import Hooks
from .iterable import Adapter

MODULE, OWN_WORKERS = "fastai.data.load", "_feedtune_own_workers"


def owner_of(holder: Any) -> Any:
    """Returns the loader for which one of PyTorch's iterators was given that object."""
    return holder.d if isinstance(holder, loaded_class(MODULE, "_FakeLoader")) else holder


class FastaiAdapter(Adapter):
    keeps_order = True

    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(MODULE, "DataLoader"))

    def intercept(self, hooks: Hooks) -> None:
        def deriving(new: Callable[..., Any], loader: Any, *args: Any, **kwargs: Any) -> Any:
            """A validation loader is made from the training one, whose answer is not for it."""
            if OWN_WORKERS in vars(loader):
                kwargs.setdefault("num_workers", vars(loader)[OWN_WORKERS])
            return new(loader, *args, **kwargs)

        def patch(module: Any) -> None:
            hooks.on_building(module.DataLoader)
            hooks.on_reading(module.DataLoader)
            wrap(module.DataLoader, "new", deriving)

        after_import(MODULE, patch)

    def entry(self, loader: Any, measures: bool) -> str:
        return "DataLoader.__iter__"

    def shuffles(self, loader: Any) -> bool:
        return bool(loader.shuffle)

    def knobs(self, loader: Any) -> Config:
        return {"workers": loader.fake_l.num_workers}

    def change(self, loader: Any, config: Config) -> None:
        inner = loader.fake_l
        vars(loader).setdefault(OWN_WORKERS, inner.num_workers)
        inner.num_workers = config.get("workers", inner.num_workers)

    def configured(self, loader: Any, config: Config) -> Any:
        clone, inner = copy.copy(loader), copy.copy(loader.fake_l)
        vars(inner).update(d=clone, default=clone, dataset=inner)
        vars(clone).update(fake_l=inner, rng=copy.copy(loader.rng))
        self.change(clone, config)
        return clone

    def describe(self, loader: Any) -> Facts:
        facts = super().describe(loader.fake_l)
        facts["effective"] = {**self.knobs(loader), "batch_size": loader.bs or 1}
        facts["epoch_samples"] = min(loader.n or 0, (length_of(loader) or 0) * (loader.bs or 1))
        return facts

    def reshuffle(self, loader: Any, seed: int) -> None:
        loader.rng.seed(seed)
