"""Tells whether a stream would give every worker the same samples."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Callable

from .patching import after_import, wrap

# Their worker_init_fn only seeds.
SEEDING_LIBRARIES = ("transformers.", "lightning.", "lightning_fabric.", "pytorch_lightning.")


class ShardingWatch:
    """A stream that never asks which worker it is in cannot share its samples out."""

    def __init__(self, folder: str) -> None:
        # A file, since workers may be the ones to ask.
        self.marker = Path(folder, "asked-for-worker")
        self.asked = False
        for name in ("torch.utils.data", "torch.utils.data.dataloader"):
            after_import(name, lambda module: wrap(module, "get_worker_info", self._asking))

    def _asking(self, get_worker_info: Callable[[], Any]) -> Any:
        # PyTorch's collate function asks too, for its own ends.
        asker = sys._getframe(2).f_globals.get("__name__", "")
        if not self.asked and not asker.startswith(("torch.", "torchdata.", __package__)):
            self.asked = True
            self.marker.touch()
        return get_worker_info()

    def is_blind(self, loader: Any) -> bool:
        data, dataset = sys.modules["torch.utils.data"], loader.dataset
        is_stream = isinstance(dataset, data.IterableDataset)
        shards_itself = isinstance(dataset, data.IterDataPipe) or self.marker.exists()
        prepare = getattr(loader.worker_init_fn, "func", loader.worker_init_fn)
        prepared = prepare is not None and not prepare.__module__.startswith(SEEDING_LIBRARIES)
        # Without workers the script's own worker_init_fn has had no chance to ask.
        return is_stream and not shards_itself and not (prepared and loader.num_workers == 0)
