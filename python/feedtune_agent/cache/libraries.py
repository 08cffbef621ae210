"""Puts the cache into the libraries, in a process that is about to load with it."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ..patching import after_import, swapped, wrap
from . import albumentations, decoders, lhotse, memo, monai, pillow, pyg, tokenizers, torchvision
from .memo import Tally, Use

POOLS = "concurrent.futures.thread"


@functools.cache
def install() -> None:
    for library in (albumentations, decoders, lhotse, monai, pillow, pyg, tokenizers, torchvision):
        library.install()
    after_import(POOLS, lambda module: wrap(module.ThreadPoolExecutor, "submit", _submitting))


def _submitting(submit: Callable[..., Any], pool: Any, task: Any, /, *args: Any, **kw: Any) -> Any:
    """A dataset may decode the parts of a sample, such as its cameras, side by side."""
    if (scope := memo.current()) is None:
        return submit(pool, task, *args, **kw)
    own = memo.Scope(scope.store, scope.tally)
    return submit(pool, within, own, functools.partial(task, *args, **kw))


def within(scope: memo.Scope | None, load: Callable[..., Any], *arguments: Any) -> Any:
    if scope is None:
        return load(*arguments)
    with memo.entered(scope), swapped(decoders.FUNCTIONS):
        return load(*arguments)


def cached(load: Callable[..., Any], use: Use, tally: Tally) -> Callable[..., Any]:
    """Returns a function that loads a batch as `load` does."""
    install()
    return functools.partial(within, memo.scope_of(use, tally), load)
