"""Tells whether a stream would give every worker the same samples."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Callable

import torch.utils.data

from .patching import wrap

# Their worker_init_fn only seeds.
SEEDING_LIBRARIES = ("transformers.", "lightning.", "lightning_fabric.", "pytorch_lightning.")


class ShardingWatch:
    """A stream that never asks which worker it is in cannot share its samples out."""

    def __init__(self, folder: str) -> None:
        self.marker = Path(
            folder, "asked-for-worker"
        )  # a file, since workers may be the ones to ask
        self.asked = False
        for module in (torch.utils.data, torch.utils.data.dataloader):
            wrap(module, "get_worker_info", self._asking)

    def _asking(self, get_worker_info: Callable[[], Any]) -> Any:
        # PyTorch's collate function asks too, for its own ends.
        if not self.asked and not sys._getframe(2).f_globals["__name__"].startswith("torch."):
            self.asked = True
            self.marker.touch()
        return get_worker_info()

    def repeats_in_each_worker(self, loader: Any) -> bool:
        dataset = loader.dataset
        is_stream = isinstance(dataset, torch.utils.data.IterableDataset)
        shards_itself = isinstance(dataset, torch.utils.data.IterDataPipe) or self.marker.exists()
        prepare = getattr(loader.worker_init_fn, "func", loader.worker_init_fn)
        prepared = prepare is not None and not prepare.__module__.startswith(SEEDING_LIBRARIES)
        # Without workers the script's own worker_init_fn has had no chance to ask.
        return is_stream and not shards_itself and not (prepared and loader.num_workers == 0)
