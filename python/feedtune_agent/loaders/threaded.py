"""MONAI's ThreadDataLoader, whose batches pass through a thread that reads ahead."""

from __future__ import annotations

from typing import Any

from ..patching import after_import, loaded_class
from .hooks import Hooks
from .pytorch import TorchAdapter

MODULE = "monai.data.thread_buffer"


class ThreadedAdapter(TorchAdapter):
    reads_as_is = False

    def matches(self, loader: Any) -> bool:
        return isinstance(loader, loaded_class(MODULE, "ThreadDataLoader"))

    def intercept(self, hooks: Hooks) -> None:
        after_import(MODULE, lambda module: hooks.on_reading(module.ThreadDataLoader))

    def entry(self, loader: Any, measures: bool) -> str:
        """The thread waits for data even while the loop does not."""
        return "ThreadDataLoader.__iter__" if measures else "DataLoader.__iter__"
