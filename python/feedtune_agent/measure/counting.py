"""Counts the samples in a batch of any shape.

The first batch is examined in full, to find the part whose length is the count.
Later batches only follow the path to that part, which takes about a microsecond.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

from .. import protocol
from ..errors import UsageError

MAX_DEPTH = 5
MAX_FIELDS = 32
# A sequence of look-alike items is taken for (inputs, targets, ...) up to this length.
MAX_LOOKALIKE_FIELDS = 3


class Attribute(str):
    """A step of a path that is read with getattr."""


class Reading(NamedTuple):
    """One way to count: the length of the part at `path`, along `axis` if it is an array."""

    path: tuple[Any, ...]
    size: int
    axis: int | None = None

    def name(self) -> str:
        return ".".join(map(str, self.path)) or "."


class Counter:
    def __init__(self, expected: int | None, path: str, fixed: int) -> None:
        self.expected = expected
        self.given_path = path
        self.fixed = fixed
        self.doubt = ""
        self.reading: Reading | None = None
        self._may_be_list = False

    @classmethod
    def of(cls, command: protocol.Reading, facts: protocol.Facts) -> Counter:
        expected = facts["effective"].get("batch_size", command["batch_size"])
        return cls(expected, command["count_by"], command["samples_per_batch"])

    def count(self, batch: Any) -> int:
        if self.reading is not None:
            path, _, axis = self.reading
            part = batch
            try:
                for step in path:
                    part = getattr(part, step) if type(step) is Attribute else part[step]
                size: int = len(part) if axis is None else part.shape[axis]
                return min(size, len(batch)) if self._may_be_list else int(size)
            except (LookupError, TypeError, AttributeError):
                pass  # the batch has changed its shape
        if self.fixed:
            return self.fixed
        if batch is None:  # what many collate functions return when every sample was bad
            return 0
        declared = _declared_count(batch)
        if declared is not None and not self.given_path:
            return declared
        self.reading = _follow(batch, self.given_path) if self.given_path else self._choose(batch)
        return self.reading.size if self.reading else 1

    def _choose(self, batch: Any) -> Reading | None:
        readings = _readings(batch, (), 0)
        for reading in readings:
            if reading.size == self.expected:
                # Three images of three channels read alike both ways, until a batch is short.
                self._may_be_list = Reading((), reading.size) in readings
                return reading
        for reading in readings:  # time-major tensors hold the samples along their second axis
            shape = shape_of(_part(batch, reading.path))
            if len(shape) > 1 and shape[1] == self.expected:
                return Reading(reading.path, shape[1], axis=1)
        if not readings or self.expected == 1:
            if self.expected not in (None, 1):
                self.doubt = f"a batch is a {type(batch).__name__} with no length: counted as 1"
            return None
        chosen = readings[0]
        rivals = [r for r in readings if r.size != chosen.size and not _is_inside(r, chosen)]
        if rivals:
            self.doubt = (
                f"a batch may hold {chosen.size} samples (the length of '{chosen.name()}', which"
                f" was used) or {rivals[0].size} (that of '{rivals[0].name()}')"
            )
        return chosen


def _is_inside(inner: Reading, outer: Reading) -> bool:
    """The parts of one sample say nothing against a long list of samples."""
    return outer.size > MAX_LOOKALIKE_FIELDS and inner.path[: len(outer.path)] == outer.path


def _declared_count(batch: Any) -> int | None:
    """Packed sequences, PyTorch Geometric's batches and TensorDicts know their own size."""
    if type(batch).__name__ == "PackedSequence":
        return int(batch.batch_sizes[0])
    graphs = getattr(batch, "num_graphs", None)
    if isinstance(graphs, int):
        return graphs
    size = getattr(batch, "batch_size", None)
    return int(size[0]) if isinstance(size, tuple) and size else None


def shape_of(value: Any) -> tuple[int, ...]:
    try:
        return tuple(int(n) for n in value.shape)
    except (AttributeError, TypeError, ValueError):
        return ()


def _readings(value: Any, path: tuple[Any, ...], depth: int) -> list[Reading]:
    """Lists the ways to count `value`, the most likely first."""
    if depth > MAX_DEPTH or isinstance(value, (str, bytes, bytearray)):
        return []
    if hasattr(value, "shape") and not isinstance(value, Mapping):
        return [Reading(path, n, axis=0) for n in shape_of(value)[:1]]
    if type(value).__name__ == "PackedSequence":  # its rows are time steps
        return []
    fields = fields_of(value)
    is_sequence = fields is None and isinstance(value, (list, tuple))
    if is_sequence:
        fields = list(enumerate(value[:MAX_FIELDS]))
    if fields is None:
        return [Reading(path, len(value))] if isinstance(value, Sized) else []
    inner = [r for step, part in fields for r in _readings(part, (*path, step), depth + 1)]
    if not is_sequence:
        return inner
    whole = [Reading(path, len(value))]
    if not inner:
        return whole
    if len({_kind(part) for _, part in fields}) > 1:
        return inner
    agree = len({r.size for r in inner if len(r.path) == len(inner[0].path)}) == 1
    as_fields = depth == 0 and agree and 1 < len(value) <= MAX_LOOKALIKE_FIELDS
    return inner + whole if as_fields else whole + inner


def fields_of(value: Any) -> list[tuple[Any, Any]] | None:
    """The named parts of a record, or None if `value` is no record."""
    if isinstance(value, Mapping):
        return list(value.items())[:MAX_FIELDS]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        names = list(value._fields)
    elif hasattr(value, "__dict__") and not isinstance(value, Sized):
        names = [name for name in vars(value) if not name.startswith("_")]
    else:
        return None
    return [(Attribute(name), getattr(value, name)) for name in names[:MAX_FIELDS]]


def _kind(value: Any) -> object:
    """Equal for the samples in a list, and mostly unequal for inputs and targets."""
    if hasattr(value, "shape"):
        return len(shape_of(value)), str(getattr(value, "dtype", ""))
    if isinstance(value, Mapping):
        return frozenset(value)
    if isinstance(value, (list, tuple)) and value:
        return "sequence", _kind(value[0])
    return type(value)


def _part(batch: Any, path: tuple[Any, ...]) -> Any:
    for step in path:
        batch = getattr(batch, step) if type(step) is Attribute else batch[step]
    return batch


def _follow(batch: Any, text: str) -> Reading:
    """Reads the path that --count-by gave, such as `labels` or `0.input_ids`."""
    path: tuple[Any, ...] = ()
    part = batch
    try:
        for word in filter(None, text.split(".")):
            is_key = isinstance(part, Mapping) and word in part
            step = word if is_key else int(word) if word.lstrip("-").isdigit() else Attribute(word)
            path, part = (*path, step), _part(part, (step,))
        return Reading(path, len(part))
    except (LookupError, TypeError, AttributeError):
        known = ", ".join(f"{r.name()} ({r.size})" for r in _readings(batch, (), 0)[:10])
        raise UsageError(
            f"--count-by {text} names no part of a batch that has a length",
            f"These have one: {known}." if known else "Use --samples-per-batch N.",
        ) from None
