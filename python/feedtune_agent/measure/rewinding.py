"""Puts a batch sampler back after a reading. A script has only one, which each reading advances."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

# The generators of random, NumPy and PyTorch each have one of these.
GENERATOR_METHODS = ("getstate", "get_state", "bit_generator")


@contextlib.contextmanager
def rewound(sampler: Any) -> Iterator[None]:
    """Restores its counters, its generators, and the lists that it may shuffle in place."""
    attributes = getattr(sampler, "__dict__", {})
    before = {name: _kept(value) for name, value in attributes.items()}
    try:
        yield
    finally:
        attributes.update(before)


def _kept(value: Any) -> Any:
    if type(value) is list:
        return [list(item) if type(item) is list else item for item in value]
    if type(value) is dict:
        return {key: list(item) if type(item) is list else item for key, item in value.items()}
    if any(hasattr(type(value), name) for name in GENERATOR_METHODS):
        with contextlib.suppress(Exception):  # one that draws from the system has no state
            return copy.deepcopy(value)
    return value
