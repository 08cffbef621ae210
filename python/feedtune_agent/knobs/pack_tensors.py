"""`pack_tensors`: a batch's small tensors leave their worker in one message.

PyTorch gives each a file in shared memory, and passes that over a connection of its own. Here
each arrives with the same layout, and those that shared their memory still do.
"""

from __future__ import annotations

import ctypes
import io
import pickle
import sys
from multiprocessing.reduction import ForkingPickler
from typing import Any, Callable

# A larger one is quicker through shared memory.
SMALL_BYTES = 128 << 10


def packing(collate: Callable[[Any], Any]) -> Callable[[Any], Packed]:
    return lambda samples: Packed(collate(samples))


class Packed:
    """It is the batch again once it has been unpickled."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __reduce__(self) -> Any:
        torch, message = sys.modules["torch"], io.BytesIO()
        pickler: Any = ForkingPickler(message)
        usual = pickler.dispatch_table[torch.Tensor]
        copies: dict[tuple[int, int], Copy] = {}

        def reduce(tensor: Any) -> Any:
            if not _is_plain(tensor) or not 0 < tensor.untyped_storage().nbytes() <= SMALL_BYTES:
                return usual(tensor)
            storage = tensor.untyped_storage()
            copy = copies.setdefault((storage.data_ptr(), storage.nbytes()), Copy(storage))
            layout = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
            return _tensor_of, (copy, tensor.dtype, *layout)

        pickler.dispatch_table[torch.Tensor] = reduce
        pickler.dump(self._batch)
        return pickle.loads, (message.getvalue(),)


def _is_plain(tensor: Any) -> bool:
    is_dense = tensor.layout is sys.modules["torch"].strided and not tensor.is_nested
    has_state = tensor.requires_grad or tensor.is_quantized or tensor.is_conj() or tensor.is_neg()
    return bool(tensor.is_cpu and is_dense and not has_state)


class Copy:
    def __init__(self, storage: Any) -> None:
        self._storage = storage

    def __reduce__(self) -> Any:
        return _storage_of, (ctypes.string_at(self._storage.data_ptr(), self._storage.nbytes()),)


def _storage_of(data: bytes) -> Any:
    storage = sys.modules["torch"].UntypedStorage(len(data), device="cpu")
    ctypes.memmove(storage.data_ptr(), data, len(data))
    return storage


def _tensor_of(storage: Any, dtype: Any, *layout: Any) -> Any:
    return sys.modules["torch"].empty(0, dtype=dtype, device="cpu").set_(storage, *layout)
