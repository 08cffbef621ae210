"""What can be read from a loader and from the interpreter without running anything."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import platform
import sys
from typing import Any

from .channel import Message

LIBRARIES = (
    "torch torchvision torchaudio torchdata numpy PIL cv2 pyarrow datasets webdataset litdata"
    " streaming deeplake ffcv tensorflow jax grain transformers lightning accelerate"
    " squirrel nvidia.dali"
)
KNOB_ATTRIBUTES = {
    "workers": "num_workers",
    "prefetch": "prefetch_factor",
    "persistent_workers": "persistent_workers",
    "pin_memory": "pin_memory",
}
DATA_ATTRIBUTES = {"shard count": ["num_shards", "n_shards"], "revision": ["revision"]}


def versions() -> dict[str, str]:
    """The versions of the libraries that the user's code has imported."""
    found = {"python": platform.python_version()}
    for name in LIBRARIES.split():
        version = getattr(sys.modules.get(name), "__version__", None)
        if version is not None:
            found[name] = str(version)
    return found


def of_loader(loader: Any) -> Message:
    effective = {}
    for knob, attribute in KNOB_ATTRIBUTES.items():
        value = getattr(loader, attribute, None)
        if isinstance(value, int):
            effective[knob] = value
    size = _batch_size(loader)
    if size is not None:
        effective["batch_size"] = size
    has_workers = effective.get("workers", 0) > 0
    return {
        "effective": effective,
        "epoch_samples": _epoch_samples(loader, size),
        "restarts_workers": has_workers and effective.get("persistent_workers") is False,
        "forks_workers": "workers" in effective and _start_method(loader) == "fork",
        "opaque": "workers" not in effective,
        "shards": _shards_of(loader),
    }


def is_stream(loader: Any) -> bool | None:
    """Tells a DataLoader's two kinds of dataset apart. For any other loader it is None."""
    data = sys.modules.get("torch.utils.data")
    if data is None or not isinstance(loader, data.DataLoader):
        return None
    return isinstance(loader.dataset, data.IterableDataset)


def _shards_of(loader: Any) -> int:
    """How many workers of this rank a stream has work for, or 0 if that is not known."""
    stages = getattr(loader, "pipeline", None)
    if isinstance(stages, list) and stages:  # a WebLoader wraps a DataLoader
        loader = stages[0]
    if not is_stream(loader):
        return 0
    stages = getattr(loader.dataset, "pipeline", None)
    if isinstance(stages, list) and stages:
        names = [getattr(stage, "__name__", type(stage).__name__) for stage in stages]
        if names[0] != "SimpleShardList" or "split_by_worker" not in names:
            return 0  # resampled shards never run out
        ranks = int(os.environ.get("WORLD_SIZE", "1")) if "split_by_node" in names else 1
        return max(1, len(stages[0].urls) // ranks)
    count = of_data(loader.dataset).get("shard count")
    return count if isinstance(count, int) else 0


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


def length_of(value: Any) -> int | None:
    try:
        return len(value)
    except Exception:  # streams refuse with TypeError, NotImplementedError and others
        return None


def of_data(dataset: Any) -> Message:
    """What tells one version of a dataset from another, where it can be read."""
    found = {"length": length_of(dataset)}
    for fact, names in DATA_ATTRIBUTES.items():
        for name in names:
            with contextlib.suppress(Exception):  # a property may compute, and fail
                found[fact] = found.get(fact) or getattr(dataset, name)
    return {fact: value for fact, value in found.items() if isinstance(value, (int, str))}
