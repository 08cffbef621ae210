"""Puts the cache into the libraries, in a process that is about to load with it."""

from __future__ import annotations

import functools
from typing import Any, Callable

from . import decoders, memo, monai, pillow, torchvision
from .memo import Tally, Use


@functools.cache
def install() -> None:
    for library in (decoders, monai, pillow, torchvision):
        library.install()


def cached(load: Callable[[Any, Any], Any], use: Use, tally: Tally) -> Callable[..., Any]:
    """Returns a function that loads a batch as `load` does."""
    install()
    scope = memo.scope_of(use, tally)

    def load_with_cache(fetcher: Any, indices: Any) -> Any:
        with memo.entered(scope):
            return load(fetcher, indices)

    return load_with_cache
