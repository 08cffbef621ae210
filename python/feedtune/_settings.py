"""Puts settings on a loader."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

from ._binary import Error

Loader = TypeVar("Loader")


def knobs_of(loader: Any) -> dict[str, Any]:
    """Those that can be set on it, with their present values."""
    from feedtune_agent import loaders

    adapter = loaders.adapter_for(loader)
    knobs = adapter.knobs(loader)
    if not knobs:
        raise Error(
            f"feedtune cannot change the settings of a {type(loader).__name__}. Pass a DataLoader"
            " or, to `tune` and `check`, a function that takes num_workers and returns the loader."
        )
    return {**knobs, **adapter.extra_knobs(loader)}


def configured(loader: Loader, config: Mapping[str, Any]) -> Loader:
    from feedtune_agent import errors, loaders

    try:
        copy: Loader = loaders.adapter_for(loader).configured(loader, dict(config))
    except errors.UsageError as error:
        raise Error(f"{error}. Leave out batch_size, or pass a function that takes it.") from None
    return copy


class Settings(dict[str, Any]):
    """Each knob's value. Those of a validation loader are Settings of their own, under a key."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__({k: Settings(v) if isinstance(v, dict) else v for k, v in values.items()})

    def apply(self, loader: Loader) -> Loader:
        """Returns a copy of a DataLoader with these, those that PyTorch has no argument for too.

        It warns of a setting that the loader cannot take, such as an environment variable.
        """
        from ._live import add_cache

        knobs = knobs_of(loader)
        own = {k: v for k, v in self.items() if v is not None and not isinstance(v, Settings)}
        depth = own.pop("read_ahead_files", 0)
        cache_size = own.pop("cache_size", sys.maxsize if depth else 0)
        for name in sorted(own.keys() - knobs.keys()):
            warnings.warn(
                f"this loader cannot take {name}={own[name]}; set it yourself", stacklevel=2
            )
        copy = configured(loader, {name: own[name] for name in own.keys() & knobs.keys()})
        add_cache(copy, cache_size, depth)
        return copy
