"""Sums up the arguments of a call, and the state of a library's transform, in a key."""

from __future__ import annotations

import enum
import functools
import hashlib
import os
import pathlib
import stat
import sys
import types
from collections import OrderedDict
from typing import Any, Callable

from ..ahead import opening
from ..apply import files, native, readers, torch_state
from ..apply.native import Span
from ..patching import loaded_class
from .store import KEY_BYTES

SCALARS = frozenset({type(None), bool, int, float, complex, str, range})
# What each library adds: tests for its classes and functions that depend on nothing but their
# attributes and arguments, and for other classes a function that returns what matters of one.
trusted: list[Callable[[Any], bool]] = []
summaries: dict[type, Callable[[Any], Any]] = {}
# By an attribute's name, a test of its object and its value for whether it has no effect.
ignored: dict[str, Callable[[Any, Any], bool]] = {}


class Uncacheable(Exception):
    """The work is done as it would be without the cache. It is no error."""


def is_trusted(named: Any) -> bool:
    return any(test(named) for test in trusted)


@functools.lru_cache(maxsize=1024)
def _is_constant(kind: type) -> bool:
    """Whether an object's repr says all about it."""
    of_torch = (loaded_class("torch", name) for name in ("dtype", "device", "Size"))
    of_numpy = (loaded_class("numpy", name) for name in ("dtype", "number", "bool_"))
    return issubclass(kind, (enum.Enum, pathlib.PurePath, *of_torch, *of_numpy))


class Key:
    def __init__(self, *values: Any, summed: dict[int, Any] | None = None) -> None:
        """`summed` is that of an earlier key, for objects that cannot have changed since."""
        self.summed = summed or {}
        self._hash, self._words = hashlib.sha256(), list[Any]()
        # All that can change among the values, in the order in which it was met.
        self.objects: list[Any] = []
        self.spans: list[Span] = []
        self._places: dict[int, int] = {}
        self.add(*values)

    def add(self, *values: Any) -> bytes:
        """Returns the key of all the values so far."""
        for value in values:
            self._add(value)
        self._hash.update(ascii(self._words).encode())
        self._words = []
        return self._hash.digest()[:KEY_BYTES]

    def _add(self, value: Any) -> None:
        kind: Any = type(value)
        say = self._words.append
        if kind in SCALARS:
            say(value)
        elif kind is bytes:
            self._add_bytes(value)
        elif kind in (tuple, slice):
            self._add_items(kind, value if kind is tuple else (value.start, value.stop, value.step))
        elif _is_constant(kind):
            say((kind.__name__, repr(value), *_bytes_of_number(value)))
        elif isinstance(value, (type, types.FunctionType)):
            is_known = value.__module__ in ("builtins", "numpy") and isinstance(value, type)
            if not (is_known or is_trusted(value)) or "<" in value.__qualname__:
                raise Uncacheable
            say((value.__module__, value.__qualname__))
        elif id(value) in self._places:
            say(("again", self._places[id(value)]))
        else:
            self._places[id(value)] = len(self.objects)
            self.objects.append(value)
            self._add_mutable(kind, value)

    def _add_items(self, kind: type, items: Any) -> None:
        self._words.append((kind.__name__, len(items)))
        for item in items:
            self._add(item)

    def _add_bytes(self, content: Any) -> None:
        self._words.append(("bytes", hashlib.sha256(content).digest()))

    def _add_mutable(self, kind: type, value: Any) -> None:
        if kind in (dict, OrderedDict):
            self._add_items(kind, [part for pair in value.items() for part in pair])
        elif kind in (list, set):
            self._add_items(kind, value)
        elif kind in summaries:
            if id(value) not in self.summed:
                self.summed[id(value)] = summaries[kind](value)
            self._add_items(kind, self.summed[id(value)])
        elif kind is loaded_class("numpy", "ndarray") and not value.dtype.hasobject:
            self._words.append((value.dtype.descr, value.shape, value.strides))
            self.spans.append(native.span_of_array(value))
            self._add_bytes(value.tobytes())
        elif kind is loaded_class("torch", "Tensor") or is_trusted(kind):
            self._words.append((kind.__module__, kind.__qualname__))
            if isinstance(value, loaded_class("torch", "Tensor")):
                self._add_tensor(value)
            for name, part in vars(value).items():
                is_empty = type(part) in (dict, OrderedDict, set) and not part  # a module has many
                if not (is_empty or (name in ignored and ignored[name](value, part))):
                    self._words.append(name)
                    self._add(part)
        else:
            raise Uncacheable

    def _add_tensor(self, tensor: Any) -> None:
        with sys.modules["torch"]._C.DisableTorchFunction():
            if tensor.requires_grad or tensor.is_quantized or not readers.is_dense(tensor):
                raise Uncacheable
            storage, data = tensor.untyped_storage(), tensor.resolve_conj().resolve_neg()
            self.spans.append((storage.data_ptr(), storage.nbytes()))
            self._words.append((str(tensor.dtype), tuple(tensor.shape), tensor.stride()))
            data = data.contiguous()
            size = data.numel() * data.element_size()
            self._add_bytes(native.view(data.data_ptr(), size) if size else b"")


def _bytes_of_number(value: Any) -> tuple[bytes, ...]:
    """NumPy's print options may round a repr."""
    return (value.tobytes(),) if isinstance(value, loaded_class("numpy", "generic")) else ()


def key_of(*values: Any) -> bytes:
    return Key().add(*values)


def modes() -> tuple[Any, ...]:
    """The settings of PyTorch on which a result can depend."""
    return torch_state.threads(), *torch_state.modes()


def identity_of(file: Any) -> tuple[int, ...]:
    """Takes a path or a descriptor. The result changes whenever the file's contents do."""
    if not isinstance(file, (int, str, bytes, pathlib.PurePath)):
        raise Uncacheable
    if known := opening.identity_of(file):
        return known
    try:
        s = os.stat(file)
    except (OSError, ValueError) as error:
        if getattr(error, "errno", 0) is None:  # from a signal handler
            raise
        raise Uncacheable from None
    if known := opening.original_of(s):
        return known
    found = s.st_ino, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_dev
    if not stat.S_ISREG(s.st_mode) or not s.st_size or files.is_recent(found):
        raise Uncacheable
    return found
