"""The loader inside accelerate's dispatcher, which the first rank alone reads for all."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from ..patching import after_import, wrap

_dispatched: weakref.WeakSet[Any] = weakref.WeakSet()


def intercept() -> None:
    def building(construct: Callable[..., None], outer: Any, *args: Any, **kwargs: Any) -> None:
        construct(outer, *args, **kwargs)
        _dispatched.add(getattr(outer, "base_dataloader", outer))

    after_import(
        "accelerate.data_loader", lambda m: wrap(m.DataLoaderDispatcher, "__init__", building)
    )


def readers(loader: Any, ranks: int) -> int:
    """How many of the job's ranks take batches from their own such loader."""
    return 1 if loader in _dispatched else ranks
