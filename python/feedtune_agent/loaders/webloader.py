"""WebDataset's WebLoader: a pipeline whose first stage is a DataLoader."""

from __future__ import annotations

from typing import Any

from .data import stages_of
from .iterable import Adapter
from .pytorch import TorchAdapter


class WebLoaderAdapter(Adapter):
    inner = TorchAdapter()

    def matches(self, loader: Any) -> bool:
        return any(map(self.inner.matches, stages_of(loader)[:1]))

    def shards(self, loader: Any) -> int:
        return self.inner.shards(stages_of(loader)[0])
