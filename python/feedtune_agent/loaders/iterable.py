"""Any iterable of batches. Its methods are all that an adapter can say about a loader."""

from __future__ import annotations

import copy
import multiprocessing
from collections.abc import Iterable, Iterator
from typing import Any

from ..protocol import Config, Facts
from .data import length_of
from .hooks import Hooks, Iterate

# Most libraries follow DataLoader's names.
KNOB_ATTRIBUTES = {
    "workers": "num_workers",
    "prefetch": "prefetch_factor",
    "persistent_workers": "persistent_workers",
    "pin_memory": "pin_memory",
}


class Adapter:
    # A class that feedtune has never seen is changed only if it passes the check.
    is_known = True
    # A saved state can be loaded only with the worker count that saved it.
    state_fixes_workers = False
    # PyTorch's own iterators fetch its batches, which is where they can be validated.
    fetches_in_pytorch = False
    # Any number of workers gives the same samples at about the same place.
    keeps_order = False
    # Nothing shows that an object is a loader until it is read.
    is_seen_when_read = False

    def matches(self, loader: Any) -> bool:
        return True

    def intercept(self, hooks: Hooks) -> None:
        """Lets a script's loaders of this kind be seen and swapped."""

    def entry(self, loader: Any, measures: bool) -> str:
        """The hooked method, as `Class.name`, at which a reading of the loader is taken over."""
        return ""

    def is_relay(self, loader: Any) -> bool:
        """Whether a library has built it only to hand another loader's batches on."""
        return False

    def dataset(self, loader: Any) -> Any:
        return getattr(loader, "dataset", None)

    def can_validate(self, loader: Any) -> bool:
        """Whether feedtune can stand between the loader and its dataset."""
        return self.fetches_in_pytorch

    def serial_indices(self, loader: Any) -> Iterator[Any] | None:
        """The keys of a pass, if it only gives `dataset[key]` for each, in the loop's thread."""
        return None

    def loading_keys(self, loader: Any) -> list[int] | None:
        """Those under which its threads call `hooks.loading`. It is None if PyTorch loads."""
        return None

    def repeats_samples(self, loader: Any) -> bool:
        """Whether one pass is known to hold several epochs."""
        return False

    def kind(self, loader: Any) -> list[str]:
        """The words that tell a loader from others of the script, its dataset's class first."""
        return [type(self.dataset(loader)).__name__, type(loader).__name__]

    def shuffles(self, loader: Any) -> bool:
        return False

    def least_workers(self, loader: Any) -> int:
        return 0

    def knobs(self, loader: Any) -> Config:
        """The knobs that `change` can set, with their present values."""
        return {}

    def extra_knobs(self, loader: Any) -> Config:
        """Those that `change` can set too, and that a configuration may leave out."""
        return {}

    def keywords(self, loader: Any) -> dict[str, str]:
        """The names under which the user's code sets the knobs."""
        return {**KNOB_ATTRIBUTES, "batch_size": "batch_size", "in_order": "in_order"}

    def change(self, loader: Any, config: Config) -> None:
        """Sets knobs on a loader that is already built."""

    def configured(self, loader: Any, config: Config) -> Any:
        """A copy keeps what a subclass or a library has added; a new loader would not."""
        clone = copy.copy(loader)
        self.change(clone, config)
        return clone

    def describe(self, loader: Any) -> Facts:
        values = {knob: getattr(loader, name, None) for knob, name in KNOB_ATTRIBUTES.items()}
        effective = {knob: value for knob, value in values.items() if isinstance(value, int)}
        size = _batch_size(loader)
        if size is not None:
            effective["batch_size"] = size
        has_workers = effective.get("workers", 0) > 0
        return Facts(
            effective=effective,
            epoch_samples=_epoch_samples(loader, size),
            restarts_workers=has_workers and effective.get("persistent_workers") is False,
            forks_workers="workers" in effective and _start_method(loader) == "fork",
            opaque="workers" not in effective,
            shards=self.shards(loader),
            offers=sorted(self.extra_knobs(loader)),
        )

    def is_stream(self, loader: Any) -> bool | None:
        """Whether each worker iterates the dataset for itself, or None if that is not known."""
        return None

    def shards(self, loader: Any) -> int:
        """How many workers of this rank the data has work for, or 0 if that is not known."""
        return 0

    def may_shard_unasked(self, loader: Any) -> bool:
        """Whether a stream may be shared out although it has not asked which worker it is in."""
        return False

    def indices(self, loader: Any) -> Iterable[Any] | None:
        """The indices in each batch of an epoch, where they can be had without loading anything."""
        return None

    def ends_at_length(self, loader: Any) -> bool:
        """Whether one iterator ends after `len(loader)` batches."""
        return True

    def reshuffle(self, loader: Any, seed: int) -> None:
        """Changes an order that the global generators do not, so that no trial rereads the last."""

    def worker_pids(self, iterator: Any) -> list[int]:
        return []

    def stop_workers(self, loader: Any) -> None:
        """Ends the workers that the loader keeps between epochs."""

    def retire(self, loader: Any, iterate: Iterate) -> Any:
        """The trials feed the loop from now on. Returns what answers for the loader's iterator."""
        self.stop_workers(loader)

    def close(self, iterator: Any) -> None:
        """Ends what dropping an iterator would leave running."""


def _start_method(loader: Any) -> str:
    context = getattr(loader, "multiprocessing_context", None) or multiprocessing
    chosen: str | None = context.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]


def _batch_size(loader: Any) -> int | None:
    for holder in (getattr(loader, "batch_sampler", None), loader):
        size = getattr(holder, "batch_size", None)
        if isinstance(size, int) and size > 0:
            return size
    return None


def _epoch_samples(loader: Any, batch_size: int | None) -> int:
    batches = length_of(loader)
    if not batch_size or not batches:
        return 0
    items = length_of(getattr(loader, "dataset", None)) or 0
    # A sampler may take a part of the dataset; otherwise only the last batch is short.
    return items if 0 <= batches * batch_size - items < batch_size else batches * batch_size
