"""Sums up each field of a batch of any type, so that two batches can be compared."""

from __future__ import annotations

import contextlib
import hashlib
import pickle
import sys
import types
from collections import defaultdict, deque
from collections.abc import Container
from typing import Any

from ..patching import loaded_class
from . import native, readers

# The items of a longer sequence count as one field.
MOST_POSITIONS = 4
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
NAMED = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)

Digests = dict[str, bytes]


def digests_of(batch: Any, shared: Container[int] = ()) -> Digests:
    """The objects whose ids are in `shared` are the dataset's, and count by their identity."""
    summary = _Summary(shared)
    torch = sys.modules.get("torch")
    with torch._C.DisableTorchFunction() if torch else contextlib.nullcontext():
        summary.add("batch", batch)
    return {field: hashed.digest() for field, hashed in summary.fields.items()}


def differences(a: Digests, b: Digests) -> list[str]:
    return [field for field in {**a, **b} if a.get(field) != b.get(field)]


class _Summary:
    def __init__(self, shared: Container[int]) -> None:
        self.fields: defaultdict[str, Any] = defaultdict(hashlib.sha256)
        self._shared = shared
        self._open: set[int] = set()

    def _note(self, field: str, *facts: object) -> None:
        self.fields[field].update(ascii(facts).encode())

    def add(self, field: str, value: Any) -> None:
        if type(value) in SCALARS:
            self._note(field, value)
        elif id(value) in self._shared:
            self._note(field, id(value))
        elif isinstance(value, NAMED):
            self._note(field, value.__name__)
        elif id(value) not in self._open:
            self._open.add(id(value))
            self._note(field, type(value).__qualname__)
            self._add_contents(field, value)
            for name, part in _attributes(value).items():
                self.add(f"{field}.{name}", part)
            self._open.remove(id(value))

    def _add_contents(self, field: str, value: Any) -> None:
        array, numpy = loaded_class("numpy", "ndarray"), sys.modules.get("numpy")
        sequence = next((k for k in (list, tuple, deque) if isinstance(value, k)), None)
        if isinstance(value, loaded_class("torch", "Tensor")):
            self._add_tensor(field, value)
        elif numpy and isinstance(value, array):
            elements = array.view(value, type=array)
            # A repr would tell the machine's byte order from the same one given by name.
            kind = elements.dtype if elements.dtype.names else elements.dtype.str
            self._note(field, elements.shape, kind)
            if elements.dtype.hasobject:
                self.add(field, elements.tolist())
            else:
                self.fields[field].update(elements.tobytes())
        elif isinstance(value, dict):
            for key, item in dict.items(value):
                self.add(field, key)
                self.add(f"{field}[{key!r}]" if type(key) is str else f"{field}[]", item)
        elif sequence is not None:
            items = list(sequence.__iter__(value))
            self._note(field, len(items))
            for place, item in enumerate(items):
                self.add(f"{field}[{place if len(items) <= MOST_POSITIONS else ''}]", item)
        elif isinstance(value, (set, frozenset)):
            self._note(field, sorted(sorted(digests_of(item).items()) for item in value))
        elif _keeps_state_apart(type(value)):
            self._add_reduced(field, value)

    def _add_tensor(self, field: str, tensor: Any) -> None:
        self._note(field, tensor.dtype, tensor.requires_grad, tensor.grad_fn is None, tensor.device)
        if tensor.is_nested:
            self.add(field, list(tensor.unbind()))
            return
        self._note(field, tuple(tensor.shape))
        data = tensor.detach().cpu()
        data = data.dequantize() if data.is_quantized else data.to_dense()
        data = data.resolve_conj().resolve_neg().contiguous()
        if data.numel() and readers.is_dense(data):
            size = data.numel() * data.element_size()
            self.fields[field].update(native.view(data.data_ptr(), size))

    def _add_reduced(self, field: str, value: Any) -> None:
        try:
            recipe = value.__reduce_ex__(4)
        except (TypeError, pickle.PicklingError):  # such an object shows only its class
            return
        self.add(f"{field}.state", recipe if isinstance(recipe, str) else list(recipe[1:3]))


def _keeps_state_apart(kind: type) -> bool:
    """Whether its objects say how to pickle them, as those with state outside Python must."""
    methods = "__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__"
    return any(getattr(kind, name, None) is not getattr(object, name, None) for name in methods)


def _attributes(value: Any) -> dict[str, Any]:
    found = dict(vars(value)) if type(value).__dictoffset__ else {}
    for kind in (kind for kind in type(value).__mro__ if "__slots__" in vars(kind)):
        for name, slot in vars(kind).items():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                found[name] = slot.__get__(value)
    return found
