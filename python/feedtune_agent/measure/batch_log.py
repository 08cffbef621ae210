"""For `feedtune diff`: writes a loader's batches down, or compares them with those of another."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import math
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..apply import digests, native, readers
from ..patching import loaded_class

# Beyond this many bytes, only the digests of the fields are kept.
MOST_BYTES, MOST_DEPTH = 1 << 30, 8


class Field(NamedTuple):
    """It holds only built-in types, since the other loader may have other libraries."""

    kind: str
    shape: tuple[int, ...]
    digest: bytes
    # An array's bytes, or a number. It is None for anything else, and where it was not kept.
    content: Any


def fields_of(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Field]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [(f"{name}.{f.name}", getattr(value, f.name)) for f in dataclasses.fields(value)]
    elif isinstance(value, Mapping):
        parts = [(f"{name}[{key!r}]", part) for key, part in value.items()]
    elif isinstance(value, (list, tuple)):
        parts = [(f"{name}[{place}]", part) for place, part in enumerate(value)]
    elif hasattr(type(value), "to_dict") and not hasattr(value, "shape"):  # a graph
        parts = [(f"{name}.{key}", part) for key, part in value.to_dict().items()]
    else:
        parts = []
    if not parts or depth > MOST_DEPTH:
        yield name, _field_of(value)
        return
    for inner, part in parts:
        yield from fields_of(inner, part, depth + 1)


def _field_of(value: Any) -> Field:
    if hasattr(value, "getbands") and "numpy" in sys.modules:
        value = sys.modules["numpy"].asarray(value)
    of_numpy = loaded_class("numpy", "ndarray"), loaded_class("numpy", "number")
    if isinstance(value, loaded_class("torch", "Tensor")) and readers.is_dense(value.cpu()):
        data = value.detach().cpu().resolve_conj().resolve_neg().contiguous()
        size = data.numel() * data.element_size()
        kind, content = str(data.dtype), bytes(native.view(data.data_ptr(), size)) if size else b""
    elif isinstance(value, of_numpy) and value.dtype.kind in "biuf":
        kind, content = f"numpy.{value.dtype}", value.tobytes()
    else:
        whole = repr(sorted(digests.digests_of(value).items())).encode()
        number = value if type(value) in (int, float) else None
        return Field(type(value).__name__, (), hashlib.sha256(whole).digest(), number)
    return Field(kind, tuple(value.shape), hashlib.sha256(content).digest(), content)


def write(batches: Iterable[Any], most: int, file: str) -> dict[str, Any]:
    count = size = whole = 0
    with open(file, "wb") as log:
        for batch in itertools.islice(batches, most):
            fields = dict(fields_of("batch", batch))
            size += sum(len(f.content) for f in fields.values() if type(f.content) is bytes)
            is_whole = size < MOST_BYTES or not count
            kept = {n: (*f[:3], f.content if is_whole else None) for n, f in fields.items()}
            pickle.dump(kept, log, 4)
            count, whole = count + 1, whole + is_whole
    return {"batches": count, "whole": whole}


def compare(batches: Iterable[Any], most: int, file: str, tolerance: float) -> dict[str, Any]:
    """`largest` is the largest difference within the tolerance, and `field` the first beyond it."""
    found: dict[str, Any] = {"batches": 0, "largest": 0.0, "field": "", "how": ""}
    with open(file, "rb") as log:
        for batch in itertools.islice(batches, most):
            if not log.peek(1):
                return {**found, "field": "batch", "how": "only the second has it"}
            first = {name: Field(*field) for name, field in pickle.load(log).items()}
            second = dict(fields_of("batch", batch))
            for name in {**first, **second}:
                how, by = _difference(first.get(name), second.get(name), tolerance > 0)
                if how and not by <= tolerance:
                    return {**found, "field": name, "how": how}
                found["largest"] = max(found["largest"], by)
            found["batches"] += 1
        if found["batches"] < most and log.peek(1):
            return {**found, "field": "batch", "how": "only the first has it"}
    return found


def _difference(a: Field | None, b: Field | None, may_round: bool) -> tuple[str, float]:
    """Says how they differ, or is "". The amount is infinite unless they are numbers."""
    if a is None or b is None:
        return f"only the {'second' if a is None else 'first'} has it", math.inf
    if a.shape != b.shape:
        return f"its shape is {list(a.shape)}, and then {list(b.shape)}", math.inf
    if a.kind != b.kind and not (may_round and _are_floats(a.kind, b.kind)):
        return f"its type is {a.kind}, and then {b.kind}", math.inf
    if (a.kind, a.digest) == (b.kind, b.digest):
        return "", 0
    if a.content is None or b.content is None:
        return "its values differ", math.inf
    by, count, total = _distance(a, b)
    if not by:
        return "its values differ only in the sign of a zero, or in a NaN's bits", math.ulp(0)
    if total == 1:
        return f"it differs by {by:.3g}", by
    return f"{count:,} of its {total:,} values differ, by up to {by:.3g}", by


def _are_floats(*kinds: str) -> bool:
    is_of_one_library = len({kind.partition(".")[0] for kind in kinds}) == 1
    return is_of_one_library and all("float" in kind for kind in kinds)


def _distance(a: Field, b: Field) -> tuple[float, int, int]:
    """Returns the largest difference, the number of values that differ, and that of all."""
    x, y = _numbers(a), _numbers(b)
    is_same = (x == y) | ((x != x) & (y != y))
    if type(is_same) is bool:
        return (0 if is_same else abs(x - y) if x - y == x - y else math.inf), 1, 1
    gaps = abs(x - y)[~is_same]
    by = float(gaps.max()) if len(gaps) else 0.0
    return by if by == by else math.inf, len(gaps), len(x)


def _numbers(field: Field) -> Any:
    library, _, kind = field.kind.partition(".")
    if type(field.content) is not bytes:
        return field.content
    if library == "numpy":
        return sys.modules["numpy"].frombuffer(field.content, kind).astype("float64")
    torch = sys.modules["torch"]
    values = torch.frombuffer(bytearray(field.content), dtype=getattr(torch, kind))
    return (torch.view_as_real(values).flatten() if values.is_complex() else values).double()
