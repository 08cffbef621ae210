"""Tells whether a stream would give every worker the same samples."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from ..patching import after_import, wrap


class ShardingWatch:
    """A stream that never asks which worker it is in cannot share its samples out."""

    def __init__(self, folder: str) -> None:
        # A file, since workers may be the ones to ask.
        self.marker = os.path.join(folder, "asked-for-worker")
        self._count_marker = os.path.join(folder, "asked-for-count")
        self.asked = self._has_read_count = False
        self.is_everywhere = "_FEEDTUNE_HOOK" in os.environ
        for name in ("torch.utils.data", "torch.utils.data.dataloader"):
            after_import(name, lambda module: wrap(module, "get_worker_info", self._asking))
        after_import(
            "torch.utils.data._utils.worker",
            lambda module: wrap(module.WorkerInfo, "__getattribute__", self._reading),
        )

    def _asking(self, get_worker_info: Callable[[], Any]) -> Any:
        # PyTorch's collate function asks too, for its own ends.
        asker = sys._getframe(2).f_globals.get("__name__", "")
        if not self.asked and not asker.startswith(("torch.", "torchdata.", "feedtune_agent.")):
            self.asked = True
            open(self.marker, "w").close()
        return get_worker_info()

    def _reading(self, read: Callable[[Any, str], Any], info: Any, name: str) -> Any:
        if name == "num_workers" and not self._has_read_count:
            asker = sys._getframe(2).f_globals.get("__name__", "")
            if not asker.startswith(("torch.utils.data._utils.", "torchdata.stateful_dataloader.")):
                self._has_read_count = True
                open(self._count_marker, "w").close()
        return read(info, name)

    def splits(self, loader: Any) -> bool:
        """Whether a stream, which workers have read, took its share from their number."""
        from .. import loaders

        # A worker that is not forked may lack the agent, and then asks unseen.
        if loaders.adapter_for(loader).describe(loader)["forks_workers"] or self.is_everywhere:
            return os.path.exists(self._count_marker)
        return True

    def is_blind(self, loader: Any) -> bool:
        from .. import loaders  # late, so that every Python under a script starts quickly

        adapter = loaders.adapter_for(loader)
        asked = os.path.exists(self.marker) or adapter.may_shard_unasked(loader)
        return bool(adapter.is_stream(loader)) and not asked
