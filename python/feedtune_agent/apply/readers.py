"""Each reader takes objects of one sort, and returns a list that changes when one of them does."""

from __future__ import annotations

import gc
import itertools
import operator
import sys
import zlib
from typing import Any, Callable

from . import native
from .native import Span

Reader = Callable[[list[Any]], list[Any]]
# It marks the end of an object's references, so that an item cannot move to the next unseen.
_END = (object(),)
_PLAIN = (int, str, bytes, bool, range)


def references(objects: list[Any]) -> list[Any]:
    """Items, attributes, slots and the contents of cells, as the garbage collector sees them."""
    marked: list[Any] = [_END] * (2 * len(objects))
    marked[::2] = objects
    return gc.get_referents(*marked)


def entries(dicts: list[Any]) -> list[Any]:
    """Keys and values in turn. The garbage collector passes over keys that are strings."""
    marked: list[Any] = [[(_END, _END)]] * (2 * len(dicts))
    marked[::2] = map(dict.items, dicts)
    return list(itertools.chain.from_iterable(itertools.chain.from_iterable(marked)))


def bindings(pairs: list[tuple[dict[str, Any], str]]) -> list[Any]:
    return [namespace.get(name, _END) for namespace, name in pairs]


def classes_and_dicts(objects: list[Any]) -> list[Any]:
    return [part for o in objects for part in (type(o), object.__getattribute__(o, "__dict__"))]


def lengths(namespaces: list[Any]) -> list[Any]:
    return list(map(len, namespaces))


def fields(objects: list[Any]) -> list[Any]:
    """Counters, positions and the states of generators that are written in C."""
    return list(map(native.fields_of, objects))


def progress(generators: list[Any]) -> list[Any]:
    return [generator.gi_frame and generator.gi_frame.f_lasti for generator in generators]


def contents(texts: list[Any]) -> list[Any]:
    """Those of a BytesIO are not copied until it is written."""
    return [None if text.closed else text.getvalue() for text in texts]


def are_closed(files: list[Any]) -> list[Any]:
    return [file.closed for file in files]


def arrays(objects: list[Any]) -> list[Any]:
    interface = sys.modules["numpy"].ndarray.__array_interface__.__get__
    layout = operator.itemgetter("data", "shape", "strides", "typestr")
    return [layout(interface(array)) for array in objects]


def is_dense(tensor: Any) -> bool:
    """Whether all its data is in one storage in the main memory."""
    torch = sys.modules["torch"]
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return tensor.is_cpu and tensor.layout is torch.strided and not (tensor.is_nested or is_wrapper)


def tensors(objects: list[Any]) -> list[Any]:
    """PyTorch counts the changes of those whose memory cannot be read."""
    with sys.modules["torch"]._C.DisableTorchFunction():
        return [
            (t.data_ptr(), *t.shape, t.stride(), str(t.dtype), t.requires_grad)
            if is_dense(t)
            else t.is_inference() or t._version
            for t in objects
        ]


def generators(objects: list[Any]) -> list[Any]:
    """Those of PyTorch."""
    states = (generator.get_state() for generator in objects)
    return [bytes(native.view(state.data_ptr(), len(state))) for state in states]


def buffers(objects: list[Any]) -> list[Any]:
    return list(map(native.span_of_buffer, objects))


def checksums(spans: list[Span]) -> list[Any]:
    return [zlib.crc32(native.view(*span)) for span in spans]


def are_same(before: list[Any], now: list[Any]) -> bool:
    """A number or a string may be replaced by an equal one. It runs none of the job's code."""
    if len(before) != len(now):
        return False
    pairs = itertools.compress(zip(before, now), map(operator.is_not, before, now))
    return all(map(operator.is_, before, now)) or all(itertools.starmap(is_equal, pairs))


def is_equal(a: Any, b: Any) -> bool:
    kind = type(a)
    if a is b or kind is not type(b):
        return a is b
    if kind is tuple:
        return len(a) == len(b) and all(map(is_equal, a, b))
    return a.hex() == b.hex() if kind is float else kind in _PLAIN and a == b
