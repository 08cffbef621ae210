"""Pickles a batch so that it arrives as it was: with its layout, its attributes and its aliases.

What a batch shares with the dataset travels as a reference. A loop that changes it in place then
changes the dataset, as it does without workers.
"""

from __future__ import annotations

import ctypes
import functools
import io
import pickle
import sys
from collections.abc import Sequence
from typing import Any

from ..failsafe import Refused
from ..patching import loaded_class
from . import native, readers
from .digests import SCALARS
from .native import Span
from .snapshot import Snapshot

# A larger block is mapped, and a smaller one copied.
MAPPED_BYTES = 256 << 10


class Memory:
    """The block behind a tensor or an array. Those that share one still do after the trip."""

    def __init__(self, span: Span, owner: Any) -> None:
        self.span, self.owner = span, owner


class Packer(pickle.Pickler):
    def __init__(self, snapshot: Snapshot | None) -> None:
        self._output = io.BytesIO()
        super().__init__(self._output, pickle.HIGHEST_PROTOCOL)
        self.blocks: list[Span] = []
        # Whether it has met only classes whose pickling is known to lose nothing.
        self.is_plain = True
        self._snapshot, self._memories = snapshot, dict[Span, Memory]()
        self._shared = snapshot.reach.objects if snapshot else {}
        self._tensor, self._array = (
            loaded_class("torch", "Tensor"),
            loaded_class("numpy", "ndarray"),
        )

    def pack(self, value: Any) -> bytes:
        self.dump(value)
        return self._output.getvalue()

    def persistent_id(self, value: Any) -> Any:
        return id(value) if id(value) in self._shared else None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Memory:
            return self._reduce_memory(value.span)
        if isinstance(value, self._tensor):
            with sys.modules["torch"]._C.DisableTorchFunction():
                return self._reduce_tensor(value)
        if isinstance(value, self._array) and value.size and not value.dtype.hasobject:
            return self._reduce_array(value)
        is_known = callable(value) or type(value).__module__.partition(".")[0] in ("numpy", "torch")
        self.is_plain &= is_known and not isinstance(value, self._array)
        has_own_state = hasattr(type(value), "__setstate__") and type(value).__dictoffset__
        return _with_scalars(value) if has_own_state and not is_known else NotImplemented

    def _memory(self, span: Span, owner: Any) -> Memory:
        return self._memories.setdefault(span, Memory(span, owner))

    def _reduce_memory(self, span: Span) -> Any:
        if span[1] and self._is_borrowed(span):
            return _borrowed, span
        return self._copied(span, self._snapshot is not None and span[1] >= MAPPED_BYTES)

    def _is_borrowed(self, span: Span) -> bool:
        return self._snapshot is not None and self._snapshot.owner_of(span) is not None

    def _copied(self, span: Span, is_mapped: bool) -> Any:
        if is_mapped:
            self.blocks.append(span)
            return _block, (len(self.blocks) - 1,)
        return bytearray, (bytes(native.view(*span)) if span[1] else b"",)

    def _reduce_tensor(self, tensor: Any) -> Any:
        if tensor.grad_fn is not None or (tensor.requires_grad and tensor.grad is not None):
            raise Refused("a batch carries autograd history, which cannot leave a worker")
        if (
            not readers.is_dense(tensor)
            or tensor.is_quantized
            or tensor.is_conj()
            or tensor.is_neg()
        ):
            self.is_plain = False
            return NotImplemented
        storage = tensor.untyped_storage()
        memory = self._memory((storage.data_ptr(), storage.nbytes()), storage)
        layout = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
        self.is_plain &= type(tensor) is self._tensor
        arguments = type(tensor), memory, tensor.dtype, layout, tensor.requires_grad
        return _tensor, arguments, vars(tensor) or None, None, None, _set_attributes

    def _reduce_array(self, array: Any) -> Any:
        elements = self._array.view(array, type=self._array)
        root = elements
        while isinstance(root.base, self._array):
            root = root.base
        span, whole = native.span_of_array(elements), native.span_of_array(root)
        is_whole = root.flags.owndata and not self._is_borrowed(span)
        memory = self._memory(whole if is_whole else span, array)
        offset = elements.__array_interface__["data"][0] - memory.span[0]
        layout = elements.shape, elements.dtype, memory, offset, elements.strides
        self.is_plain &= type(array) is self._array
        arguments = type(array), layout, elements.flags.writeable
        return (
            _array,
            arguments,
            getattr(array, "__dict__", None) or None,
            None,
            None,
            _set_attributes,
        )


class Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, blocks: Sequence[Any], snapshot: Snapshot | None) -> None:
        super().__init__(io.BytesIO(packed))
        self._blocks, self._snapshot = blocks, snapshot
        self._storages: dict[int, Any] = {}

    def persistent_load(self, address: int) -> Any:
        assert self._snapshot is not None
        return self._snapshot.reach.objects[address]

    def find_class(self, module: str, name: str) -> Any:
        if module != __name__:
            return super().find_class(module, name)
        bound = {
            "_block": self._blocks.__getitem__,
            "_borrowed": functools.partial(_borrowed, snapshot=self._snapshot),
            "_tensor": functools.partial(_tensor, storages=self._storages),
        }
        return bound.get(name) or super().find_class(module, name)


def _with_scalars(value: Any) -> Any:
    """A class's own pickling tends to leave some attributes out, as a tokenizer's output does."""
    recipe = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    if isinstance(recipe, str) or not 3 <= len(recipe) <= 5 or recipe[2] is None:
        return recipe
    scalars = {name: part for name, part in vars(value).items() if type(part) in SCALARS}
    return *recipe[:2], (recipe[2], scalars), *(*recipe[3:], None, None)[:2], _set_state


def _set_state(value: Any, state: tuple[Any, dict[str, Any]]) -> None:
    value.__setstate__(state[0])
    vars(value).update(state[1])


def _block(number: int) -> None:
    """The unpacker puts the block itself in its place."""


def _borrowed(address: int, size: int, snapshot: Any) -> Any:
    return native.owned_view(address, size, snapshot.owner_of((address, size)))


def _tensor(kind: Any, memory: Any, dtype: Any, layout: Any, learns: bool, storages: Any) -> Any:
    torch = sys.modules["torch"]
    if id(memory) not in storages:
        if isinstance(memory, bytearray):  # PyTorch's own storage is aligned, and can grow
            storage = torch.UntypedStorage(len(memory), device="cpu")
            ctypes.memmove(storage.data_ptr(), bytes(memory), len(memory))
        else:
            storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
        storages[id(memory)] = storage, memory
    tensor = torch.empty(0, dtype=dtype, device="cpu").set_(storages[id(memory)][0], *layout)
    if kind is not torch.Tensor:
        return torch.Tensor._make_subclass(kind, tensor, learns)
    return tensor.requires_grad_() if learns else tensor


def _array(kind: Any, layout: Any, is_writable: bool) -> Any:
    plain = sys.modules["numpy"].ndarray
    array = plain(*layout) if kind is plain else plain(*layout).view(kind)
    array.flags.writeable = is_writable
    return array


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


def pack_indices(indices: Any) -> bytes:
    """Equal indices give equal bytes, whichever of their parts are one object."""
    if type(indices) is int or (type(indices) is list and set(map(type, indices)) <= {int}):
        return pickle.dumps(indices, pickle.HIGHEST_PROTOCOL)
    packer = Packer(None)
    packer.fast = True
    return packer.pack(indices)


def unpack_indices(packed: bytes) -> Any:
    return Unpacker(packed, (), None).load()
