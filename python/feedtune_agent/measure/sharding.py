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
        self.asked = False
        self.is_everywhere = "_FEEDTUNE_HOOK" in os.environ
        for name in ("torch.utils.data", "torch.utils.data.dataloader"):
            after_import(name, lambda module: wrap(module, "get_worker_info", self._asking))

    def _asking(self, get_worker_info: Callable[[], Any]) -> Any:
        # PyTorch's collate function asks too, for its own ends.
        asker = sys._getframe(2).f_globals.get("__name__", "")
        if not self.asked and not asker.startswith(("torch.", "torchdata.", "feedtune_agent.")):
            self.asked = True
            open(self.marker, "w").close()
        return get_worker_info()

    def is_blind(self, loader: Any) -> bool:
        from .. import loaders  # late, so that every Python under a script starts quickly

        adapter = loaders.adapter_for(loader)
        asked = os.path.exists(self.marker) or adapter.may_shard_unasked(loader)
        return bool(adapter.is_stream(loader)) and not asked
