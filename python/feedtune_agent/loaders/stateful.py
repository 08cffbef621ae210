"""torchdata's StatefulDataLoader. Its iterator holds the state, so a job must get the real one."""

from __future__ import annotations

import weakref
from types import SimpleNamespace
from typing import Any, Callable

from ..patching import after_import, loaded_class, wrap
from ..protocol import Config
from .hooks import Hooks, Iterate
from .pytorch import SelfIteratingAdapter
from .torch_epochs import Indices

MODULE = "torchdata.stateful_dataloader.stateful_dataloader"


class StatefulAdapter(SelfIteratingAdapter):
    state_fixes_workers = True

    def __init__(self) -> None:
        self._had_no_workers: weakref.WeakSet[Any] = weakref.WeakSet()

    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(MODULE, "StatefulDataLoader"))

    def intercept(self, hooks: Hooks) -> None:
        def patch(module: Any) -> None:
            hooks.on_building(module.StatefulDataLoader)
            hooks.on_reading(module.StatefulDataLoader)
            hooks.on_resuming(module.StatefulDataLoader, _workers_in)
            wrap(module._StatefulBaseDataLoaderIter, "_reset", self._resetting)

        after_import(MODULE, patch)

    def entry(self, loader: Any, measures: bool) -> str:
        return "StatefulDataLoader.__iter__"

    def configured(self, loader: Any, config: Config) -> Any:
        twin = super().configured(loader, config)
        twin.next_iter_state = None
        return twin

    def keep_draws(self, loader: Any, own: Config) -> None:
        if not own["workers"]:
            self._had_no_workers.add(loader)

    def _resetting(
        self, reset: Callable[..., None], iterator: Any, loader: Any, first_iter: bool = False
    ) -> None:
        """Workers have the sampler shuffle a second time, which the job's own settings do not."""
        sampler, order = iterator._index_sampler, iterator._sampler_iter
        if first_iter and loader in self._had_no_workers:
            iterator._index_sampler = Indices(lambda: order)
        reset(iterator, loader, first_iter)
        iterator._index_sampler = sampler

    def stop_workers(self, loader: Any) -> None:
        vars(loader).update(_iterator=None, _initial_iter_for_state_dict=False)

    def retire(self, loader: Any, iterate: Iterate) -> Any:
        """Without an iterator, each checkpoint would start workers to ask for its state."""
        vars(loader)["_iterator"] = stand_in = SimpleNamespace(state_dict=dict)
        return stand_in


def _workers_in(state: Any) -> int | None:
    if not state:
        return None
    return len(state["_snapshot"]["_worker_snapshots"]) if "_snapshot" in state else 0
