"""Fetches a batch of rows with one indexing operation for each array, where PyTorch would loop."""

from __future__ import annotations

import dis
import functools
import sys
import types
from typing import Any, Callable

from .. import failsafe
from ..apply import readers
from ..patching import loaded_class
from .keys import Uncacheable
from .memo import attempt

# Code of only these instructions has no branch, no call and no effect.
PLAIN_STEPS = (
    *("RESUME", "NOP", "LOAD_FAST", "STORE_FAST", "LOAD_ATTR", "LOAD_CONST", "RETURN_VALUE"),
    *("BINARY_SUBSCR", "BINARY_OP", "BUILD_TUPLE", "BUILD_LIST", "BUILD_MAP", "BUILD_CONST_KEY"),
    *("UNPACK_SEQUENCE", "ROT_", "SWAP"),
)
INDEX = object()


class Row:
    """It stands for `array[index]` in a sample. Any operation on it raises."""

    def __init__(self, array: Any) -> None:
        self._row_of = array


class _Array:
    def __init__(self, array: Any) -> None:
        self.__array = array

    def __getitem__(self, index: Any) -> Row:
        if index is not INDEX:
            raise Uncacheable
        return Row(self.__array)


def in_one_step(load: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Returns a function that gives the same batches as the fetcher's method `load`."""

    def fetch(fetcher: Any, indices: Any) -> Any:
        found = attempt(_batch, fetcher, indices)
        return load(fetcher, indices) if found is None else found

    return fetch


def are_read_by(loader: Any) -> bool:
    """Whether it only stacks rows, so that a cache has nothing to keep."""
    fetcher = types.SimpleNamespace(
        dataset=loader.dataset, collate_fn=loader.collate_fn, auto_collation=loader._auto_collation
    )
    return attempt(_batch, fetcher, [0]) is not None


def _batch(fetcher: Any, indices: Any) -> Any:
    data, dataset = sys.modules["torch.utils.data"], fetcher.dataset
    is_stacked = fetcher.auto_collation and fetcher.collate_fn is data.default_collate
    if not is_stacked or type(indices) is not list or set(map(type, indices)) != {int}:
        raise Uncacheable
    if any(
        not str(getattr(f, "__module__", "")).startswith("torch.") for f in _collate_functions()
    ):
        raise Uncacheable
    try:
        while type(dataset) is data.Subset and type(dataset.indices) in (list, range, _array()):
            dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
        return _stacked(_sample_of(dataset), sys.modules["torch"].tensor(indices, device="cpu"))
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        if failsafe.is_the_jobs(error):
            raise
        raise Uncacheable from None  # the job's own way then raises its own error, if any


def _collate_functions() -> Any:
    """A job may register its own."""
    return sys.modules["torch.utils.data._utils.collate"].default_collate_fn_map.values()


def _array() -> Any:
    return loaded_class("numpy", "ndarray")


def _sample_of(dataset: Any) -> Any:
    """Returns any of its samples, with a Row in place of each field."""
    kind: Any = type(dataset)
    torch = sys.modules["torch"]
    if kind in (torch.Tensor, _array()):
        return Row(dataset)
    method = kind.__getitem__
    if hasattr(kind, "__getitems__") or kind.__getattribute__ is not object.__getattribute__:
        raise Uncacheable
    if method is torch.utils.data.TensorDataset.__getitem__:
        return tuple(map(Row, vars(dataset).get("tensors", ())))
    if type(method) is not types.FunctionType or not _is_plain(method.__code__):
        raise Uncacheable
    if method.__defaults__ or method.__kwdefaults__:
        raise Uncacheable
    names = (name for name in method.__code__.co_names if not hasattr(kind, name))
    arrays = {name: _Array(vars(dataset).get(name)) for name in names}
    return method(types.SimpleNamespace(**arrays), INDEX)


@functools.lru_cache(maxsize=64)
def _is_plain(code: types.CodeType) -> bool:
    return all(step.opname.startswith(PLAIN_STEPS) for step in dis.get_instructions(code))


def _stacked(sample: Any, indices: Any) -> Any:
    """Returns what `default_collate` does."""
    torch = sys.modules["torch"]
    if type(sample) is dict:
        return {key: _stacked(part, indices) for key, part in sample.items()}
    if type(sample) in (tuple, list):
        return [_stacked(part, indices) for part in sample]
    array: Any = sample._row_of if type(sample) is Row else None
    if indices.dtype != torch.int64:
        raise Uncacheable
    if type(array) is _array() and array.flags.c_contiguous and array.dtype.kind in "biuf":
        # Of scalars, PyTorch makes a tensor by rules of its own.
        rows = array.take(indices.numpy(), 0)
        return torch.from_numpy(rows) if array.ndim > 1 else torch.as_tensor(list(rows))
    is_tensor = type(array) is torch.Tensor and readers.is_dense(array) and array.is_contiguous()
    if not is_tensor or array.requires_grad or array.is_quantized or not array.ndim:
        raise Uncacheable
    return array.index_select(0, indices)
