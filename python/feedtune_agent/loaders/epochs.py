"""Starts the epochs of a loader that `feedtune run` has changed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..protocol import Config
from .hooks import Iterate


def keeps_workers(knobs: Config) -> bool:
    return bool(knobs.get("workers") and knobs.get("persistent_workers"))


class Position:
    """Where one iterator of the job's stands."""

    def __init__(self) -> None:
        self._is_open = True

    def is_open(self) -> bool:
        """Whether workers may still be fetching for it."""
        return self._is_open

    def take(self, batches: Iterator[Any]) -> Any:
        try:
            return next(batches)
        except StopIteration:
            self._is_open = False
            raise


class Epochs:
    """These leave the iterating to the loader, whose own settings were `own`."""

    draws_itself = False
    # The loader holds on to its iterator, which so must not hold on to the loader.
    is_kept = False

    def __init__(self, own: Config, iterate: Iterate) -> None:
        self._own, self._iterate = own, iterate

    def begin(self, loader: Any) -> Any:
        """Returns a Position, and draws what `iter(loader)` would have under its own settings."""
        return Position()

    def start(self, loader: Any, position: Any) -> Iterator[Any]:
        """Fetches the batches that the job has not got, under the loader's present knobs."""
        return self._iterate(loader)

    def can_restart(self, loader: Any) -> bool:
        """Whether `start` may be called again in the middle of an epoch."""
        return False

    def forget_workers(self) -> None:
        """They end, unless an iterator of the job's still uses them."""
