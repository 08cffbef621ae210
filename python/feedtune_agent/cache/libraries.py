"""Puts the cache into the libraries, in a process that is about to load with it."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ..patching import swapped
from . import albumentations, decoders, memo, monai, pillow, pyg, torchvision
from .memo import Tally, Use


@functools.cache
def install() -> None:
    for library in (albumentations, decoders, monai, pillow, pyg, torchvision):
        library.install()


def within(scope: memo.Scope | None, load: Callable[..., Any], *arguments: Any) -> Any:
    if scope is None:
        return load(*arguments)
    with memo.entered(scope), swapped(decoders.FUNCTIONS):
        return load(*arguments)


def cached(load: Callable[..., Any], use: Use, tally: Tally) -> Callable[..., Any]:
    """Returns a function that loads a batch as `load` does."""
    install()
    return functools.partial(within, memo.scope_of(use, tally), load)
