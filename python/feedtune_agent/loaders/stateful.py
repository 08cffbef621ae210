"""torchdata's StatefulDataLoader. Its iterator holds the state, so a job must get the real one."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from ..patching import after_import, loaded_class
from ..protocol import Config
from .hooks import Hooks, Iterate
from .pytorch import SelfIteratingAdapter

MODULE = "torchdata.stateful_dataloader.stateful_dataloader"


class StatefulAdapter(SelfIteratingAdapter):
    state_fixes_workers = True

    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(MODULE, "StatefulDataLoader"))

    def intercept(self, hooks: Hooks) -> None:
        def patch(module: Any) -> None:
            hooks.on_building(module.StatefulDataLoader)
            hooks.on_reading(module.StatefulDataLoader)

        after_import(MODULE, patch)

    def entry(self, loader: Any, measures: bool) -> str:
        return "StatefulDataLoader.__iter__"

    def configured(self, loader: Any, config: Config) -> Any:
        clone = super().configured(loader, config)
        clone.next_iter_state = None
        return clone

    def stop_workers(self, loader: Any) -> None:
        vars(loader).update(_iterator=None, _initial_iter_for_state_dict=False)

    def retire(self, loader: Any, iterate: Iterate) -> Any:
        """Without an iterator, each checkpoint would start workers to ask for its state."""
        vars(loader)["_iterator"] = stand_in = SimpleNamespace(state_dict=dict)
        return stand_in
