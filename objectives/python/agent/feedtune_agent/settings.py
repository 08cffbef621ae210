"""Reads and changes the knobs of a DataLoader that is already built."""

from __future__ import annotations

import copy
from typing import Any

from .channel import Message
from .errors import UsageError

CANNOT_RESIZE = UsageError(
    "the loader's batches are not made by a sampler that follows its batch_size",
    "Leave out --batch-size, or tune a factory, or give the script a {batch_size} placeholder.",
)


def read(loader: Any) -> Message:
    settings = {
        "workers": int(loader.num_workers),
        "prefetch": int(loader.prefetch_factor or 2),
        "pin_memory": bool(loader.pin_memory),
        "persistent_workers": bool(loader.persistent_workers),
    }
    samplers = _samplers(loader)
    if samplers and isinstance(vars(samplers[-1]).get("batch_size"), int):
        settings["batch_size"] = samplers[-1].batch_size
    return settings


def changed_copy(loader: Any, config: Message) -> Any:
    """A copy keeps what a subclass or a library has added; a new DataLoader would not."""
    twin = copy.copy(loader)
    change(twin, config)
    return twin


def change(loader: Any, config: Message) -> None:
    wanted = {**read(loader), **config}
    has_workers = wanted["workers"] > 0
    # DataLoader forbids setting these once it is built.
    vars(loader).update(
        num_workers=wanted["workers"],
        prefetch_factor=wanted["prefetch"] if has_workers else None,
        persistent_workers=wanted["persistent_workers"] and has_workers,
        pin_memory=wanted["pin_memory"],
        timeout=loader.timeout if has_workers else 0,
        _iterator=None,
    )
    if not has_workers:
        loader.multiprocessing_context = None
    if wanted.get("batch_size") != read(loader).get("batch_size"):
        _resize(loader, wanted["batch_size"])


def _samplers(loader: Any) -> list[Any]:
    """The batch sampler and those nested in it, outermost first."""
    chain, sampler = [], loader.batch_sampler
    while hasattr(sampler, "__dict__"):
        chain.append(sampler)
        sampler = getattr(sampler, "batch_sampler", None)
    return chain


def _resize(loader: Any, size: int) -> None:
    if "batch_size" not in read(loader):
        raise CANNOT_RESIZE
    holders = [loader, *map(copy.copy, _samplers(loader))]
    for holder, inner in zip(holders, holders[1:]):
        vars(holder)["batch_sampler"] = inner
    for holder in holders:
        if isinstance(vars(holder).get("batch_size"), int):
            vars(holder)["batch_size"] = size
