"""Takes a batch of any shape apart into its samples' fields, and gives each a fingerprint."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from .counting import MAX_DEPTH, Counter, fields_of, shape_of

# Of a larger array or text, this many evenly spread elements are hashed.
HASHED_ELEMENTS = 2048
MISSING = object()

Columns = dict[str, Sequence[Any]]


def columns_of(batch: Any, count: int, counter: Counter) -> Columns:
    """Gives each field's name, and its value in each sample. What the batch shares is left out."""
    reading = counter.reading
    if reading is None and count == 1:
        return _transposed([batch], "")
    columns: Columns = {}
    inside, axis = (reading.path, reading.axis) if reading else ((), 0)

    def split(value: Any, path: tuple[Any, ...]) -> None:
        name, parts = ".".join(map(str, path)), fields_of(value)
        holds_the_count = len(path) < len(inside) and inside[: len(path)] == path
        if shape := shape_of(value):
            if axis == 1 and shape[1:2] == (count,):
                columns[name] = value.swapaxes(0, 1)
            elif shape[0] == count:
                columns[name] = value
            return
        if parts is None and isinstance(value, (list, tuple)):
            if len(value) == count and not holds_the_count:
                columns.update(_transposed(value, name))
                return
            parts = list(enumerate(value))
        if len(path) < MAX_DEPTH:
            for step, part in parts or ():
                split(part, (*path, step))

    split(batch, ())
    return columns


def _transposed(samples: Sequence[Any], name: str) -> Columns:
    flat = [_flattened(sample, name, 0) for sample in samples]
    names = dict.fromkeys(field for fields in flat for field in fields)
    return {field: [fields.get(field, MISSING) for fields in flat] for field in names}


def _flattened(value: Any, name: str, depth: int) -> dict[str, Any]:
    is_whole = hasattr(value, "shape") or hasattr(value, "getbands") or depth == MAX_DEPTH
    parts = None if is_whole else fields_of(value)
    if parts is None and not is_whole and isinstance(value, tuple):
        parts = list(enumerate(value))
    if not parts:
        return {name: value}
    prefix = f"{name}." if name else ""
    return {
        field: leaf
        for step, part in parts
        for field, leaf in _flattened(part, f"{prefix}{step}", depth + 1).items()
    }


def hashes_of(column: Sequence[Any]) -> list[int]:
    """A whole number is its own fingerprint, which keeps the order of ids."""
    shape = shape_of(column)
    if not shape:
        return [_hash_of(value) for value in column]
    array: Any = column
    if len(shape) == 1:
        return [_hash_of(value) for value in array.tolist()]
    rows = array.reshape(shape[0], -1)
    rows = rows[:, :: rows.shape[1] // HASHED_ELEMENTS | 1]
    if hasattr(rows, "detach"):
        try:
            rows = rows.detach().cpu().numpy()
        except (TypeError, RuntimeError):  # bfloat16, or no NumPy
            return [_hash(repr(row).encode()) for row in rows.tolist()]
    if rows.dtype == object:
        return [_hash_of(list(row)) for row in rows]
    return [_hash(row.tobytes()) for row in rows]


def _hash_of(value: Any) -> int:
    if hasattr(value, "shape"):
        return hashes_of(value[None])[0] if shape_of(value) else _hash_of(value.item())
    if isinstance(value, int) and abs(value) < 1 << 55:
        return int(value)
    if hasattr(value, "getbands"):
        value = value.tobytes()
    if isinstance(value, str):
        value = value.encode(errors="replace")
    if isinstance(value, (bytes, bytearray)):
        return _hash(value[:: len(value) // (8 * HASHED_ELEMENTS) | 1] + value[-64:])
    if isinstance(value, (list, tuple)):
        value = [_hash_of(item) for item in value[:: len(value) // HASHED_ELEMENTS | 1]]
    elif parts := fields_of(value):
        value = [_hash_of(part) for _, part in parts]
    return _hash(repr(value).partition(" at 0x")[0].encode(errors="replace"))


def _hash(data: bytes | bytearray) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest(), "big") | 1 << 56


def is_number(fingerprint: int) -> bool:
    return fingerprint < 1 << 55
