"""LitData's StreamingDataLoader, whose dataset plans each epoch for a number of workers."""

from __future__ import annotations

import copy
from typing import Any

from ..patching import after_import, loaded_class
from ..protocol import Config
from .hooks import Hooks
from .pytorch import SelfIteratingAdapter

MODULE = "litdata.streaming.dataloader"


class LitDataAdapter(SelfIteratingAdapter):
    state_fixes_workers = True

    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(MODULE, "StreamingDataLoader"))

    def intercept(self, hooks: Hooks) -> None:
        after_import(MODULE, lambda module: hooks.on_reading(module.StreamingDataLoader))

    def entry(self, loader: Any, measures: bool) -> str:
        return "StreamingDataLoader.__iter__"

    def shuffles(self, loader: Any) -> bool:
        return getattr(loader.dataset, "shuffle", None) is True

    def change(self, loader: Any, config: Config) -> None:
        super().change(loader, config)
        loader.dataset.set_num_workers(loader.num_workers)
        loader.dataset.set_batch_size(loader.batch_size)

    def configured(self, loader: Any, config: Config) -> Any:
        clone = copy.copy(loader)
        vars(clone).update(dataset=copy.copy(loader.dataset), restore=False)
        self.change(clone, config)
        return clone

    def may_shard_unasked(self, loader: Any) -> bool:
        return True

    def reshuffle(self, loader: Any, seed: int) -> None:
        loader.current_epoch = seed % 2**16
