"""Helps to measure a trial's memory. A batch's weight gives that of full queues."""

from __future__ import annotations

import itertools
import sys
from collections import Counter as Tally
from collections.abc import Mapping
from typing import Any

from ..apply import readers
from ..channel import Channel
from ..protocol import Payload

MAX_DEPTH = 6
# Of a longer list this many items are weighed, and stand for the rest.
MAX_ITEMS = 64
LEAST_IMAGE_VALUES = 1 << 17


def weigh(batch: Any) -> Tally[str]:
    """It is empty for a batch of a kind that we do not know."""
    totals: Any = Tally()
    try:
        _add(batch, 1, 0, totals, set())
    except Exception:
        return Tally()
    return Tally(totals)


def has_byte_floats(value: Any, depth: int = 0) -> bool:
    """Whether it holds float images that have no more levels than bytes would."""
    if not hasattr(value, "untyped_storage"):
        is_plain = type(value) in (dict, list, tuple) and depth < MAX_DEPTH
        parts = itertools.islice(_parts(value), 4) if is_plain else ()
        return any(has_byte_floats(part, depth + 1) for part in parts)
    if type(value) is not sys.modules["torch"].Tensor or not readers.is_dense(value):
        return False
    if value.ndim < 3 or not value.is_floating_point() or value.numel() < LEAST_IMAGE_VALUES:
        return False
    plane = value.detach()[(0,) * (value.ndim - 2)]
    values = [x for row in plane[:: len(plane) // 32 + 1, :64].tolist() for x in row]
    return len(values) >= 768 and 2 < len(set(values)) <= 256


def report(channel: Channel, batch: Any) -> None:
    totals = weigh(batch)
    if not totals:  # it is measured by waiting instead
        return
    channel.send(
        Payload(
            event="payload",
            shared_bytes=round(totals["shared_bytes"]),
            private_bytes=round(totals["private_bytes"]),
            shared_parts=round(totals["shared_parts"]),
        )
    )


def _add(value: Any, weight: float, depth: int, totals: dict[str, float], seen: set[int]) -> None:
    if hasattr(value, "untyped_storage") and str(value.layout) != "torch.strided":
        totals["tensors"] += weight  # a sparse one has no single storage
        return
    if hasattr(value, "untyped_storage"):
        storage = value.untyped_storage()
        if value.device.type == "cpu" and storage.data_ptr() not in seen:
            seen.add(storage.data_ptr())
            totals["shared_bytes" if value.is_shared() else "private_bytes"] += (
                weight * storage.nbytes()
            )
            totals["shared_parts"] += weight * value.is_shared()
            totals["tensors"] += weight
        return
    size = getattr(value, "nbytes", None)
    if hasattr(value, "getbands"):  # a PIL image
        size = value.width * value.height * len(value.getbands())
    totals["private_bytes"] += weight * (size if isinstance(size, int) else sys.getsizeof(value))
    if size is None and depth < MAX_DEPTH:
        parts = _parts(value)
        share = max(1, len(parts) / MAX_ITEMS)
        for part in itertools.islice(parts, MAX_ITEMS):
            if id(part) not in seen:  # an object may point back to its dataset, or to itself
                seen.add(id(part))
                _add(part, weight * share, depth + 1, totals, seen)


def _parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, (list, tuple)):
        return value
    return getattr(value, "__dict__", {}).values()
