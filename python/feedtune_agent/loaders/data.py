"""What can be read from a dataset without loading anything."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from ..protocol import Config

DATA_ATTRIBUTES = {"shard count": ["num_shards", "n_shards"], "revision": ["revision"]}


def length_of(value: Any) -> int | None:
    try:
        return len(value)
    except Exception:  # streams refuse with TypeError, NotImplementedError and others
        return None


def identity_of(dataset: Any) -> Config:
    """What tells one version of a dataset from another, where it can be read."""
    found = {"length": length_of(dataset)}
    for fact, names in DATA_ATTRIBUTES.items():
        for name in names:
            with contextlib.suppress(Exception):  # a property may compute, and fail
                found[fact] = found.get(fact) or getattr(dataset, name)
    return {fact: value for fact, value in found.items() if isinstance(value, (int, str))}


def stages_of(value: Any) -> list[Any]:
    """The stages of a WebDataset pipeline, or none."""
    stages = getattr(value, "pipeline", None)
    return stages if isinstance(stages, list) else []


def shards_of(stream: Any) -> int:
    stages = stages_of(stream)
    if not stages:
        count = identity_of(stream).get("shard count")
        return count if isinstance(count, int) else 0
    names = [getattr(stage, "__name__", type(stage).__name__) for stage in stages]
    if names[0] != "SimpleShardList" or "split_by_worker" not in names:
        return 0  # resampled shards never run out
    ranks = int(os.environ.get("WORLD_SIZE", "1")) if "split_by_node" in names else 1
    return max(1, len(stages[0].urls) // ranks)
