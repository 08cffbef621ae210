"""Sums up all the state that a dataset can reach, alike in each process that has that state.

An object counts by the place at which it was found, and never by its address.
"""

from __future__ import annotations

import bisect
import gc
import hashlib
import marshal
import os
import pathlib
import pickle
import sys
import types
import weakref
from typing import Any

from ..apply import files, native, pages, readers
from ..apply.files import Lookup
from ..apply.native import Span
from ..apply.origins import Origin, is_cache
from ..apply.reach import CONTAINERS, FILES
from ..apply.snapshot import Snapshot
from . import keys
from .entries import Context
from .keys import Uncacheable

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
# Each new worker reads all of the dataset's arrays, so they may have only this many bytes.
MOST_BYTES = 256 << 20
# Code that uses one of these may give each rank other samples.
OF_THE_RANK = frozenset({"environ", "getenv", "get_rank", "get_world_size"})
# Later versions of the format mark the objects that are shared.
MARSHAL_VERSION = 2


class Fingerprint:
    def __init__(self, snapshot: Snapshot, rank: int) -> None:
        """Make it before the fork, after which reading an object would count as writing it."""
        reach, self._hash = snapshot.reach, hashlib.sha256()
        self.context = Context(list(reach.objects.values()), reach.spans)
        self._spans = {span: place for place, span in enumerate(reach.spans)}
        self._add([os.getcwd()])
        if not OF_THE_RANK.isdisjoint(reach.names[Origin.USER] | reach.names[Origin.LIBRARY]):
            self._add([rank, *sorted(os.environ.items())])
        self._add_identities()
        for reader, objects in reach.watched.items():
            self._add(self._read(reader, objects))
        self._add(readers.entries(reach.scratch))
        self._add_memory(reach.spans, snapshot.written_files)
        self.digest = self._hash.hexdigest()

    def _add(self, values: list[Any]) -> None:
        kinds = set(map(type, values))
        if kinds == {tuple}:  # such as a million pairs of a path and a label
            kinds = set(map(type, gc.get_referents(*values)))
        tokens = values if kinds <= PLAIN else list(map(self._token, values))
        self._hash.update(marshal.dumps(tokens, MARSHAL_VERSION))

    def _token(self, value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN or kind is types.CodeType:
            return value
        if kind is tuple:
            return tuple(map(self._token, value))
        if (place := self.context.places.get(id(value))) is not None:
            return [place]
        if kind is types.CellType:  # that of `super()`, which alone is not watched
            return [self._token(tuple(gc.get_referents(value))), None]
        if issubclass(kind, pathlib.PurePath):
            return [str(value), None]
        if issubclass(kind, (type, types.ModuleType)) or hasattr(kind, "__get__"):
            return [getattr(value, "__qualname__", None) or getattr(value, "__name__", ""), None]
        # Those that are neither watched nor immutable have no effect on a sample.
        if kind in (dict, object, types.FrameType, types.TracebackType) or is_cache(kind):
            return [kind.__name__, None]
        try:
            return [pickle.dumps(value), None]
        except (TypeError, AttributeError, pickle.PicklingError):
            raise Uncacheable from None

    def _add_identities(self) -> None:
        """What never changes about an object, and so is not watched."""
        objects = self.context.objects
        names = {kind: f"{kind.__module__}.{kind.__qualname__}" for kind in set(map(type, objects))}
        self._add(list(map(names.__getitem__, map(type, objects))))
        self._add([self._identity(o) for o in objects if type(o) not in (dict, list, tuple)])

    def _identity(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.FunctionType:
            return value.__code__, value.__closure__, value.__defaults__, value.__kwdefaults__
        if kind is types.BuiltinFunctionType:
            return value.__qualname__, value.__self__
        if issubclass(kind, (type, types.ModuleType)):
            return value.__name__
        if kind is frozenset:
            return tuple(value)
        if issubclass(kind, weakref.ReferenceType):
            return weakref.ref.__call__(value)
        if issubclass(kind, FILES):
            return value.closed or value.fileno()
        base: Any = next((b for b in (str, bytes, int, float) if issubclass(kind, b)), None)
        return base and base.__repr__(value)

    def _read(self, reader: readers.Reader, objects: list[Any]) -> list[Any]:
        if reader is readers.fields:  # those of a long container only point to its items
            return reader([value for value in objects if not isinstance(value, CONTAINERS)])
        if reader is readers.arrays:
            layouts = zip(objects, reader(objects))
            return [(self._spans[_span_of(a)], repr(a.dtype), *rest[1:]) for a, rest in layouts]
        if reader is readers.buffers:
            return [self._spans[span] for span in reader(objects)]
        if reader is readers.tensors:
            with sys.modules["torch"]._C.DisableTorchFunction():
                return list(map(self._layout, objects))
        return reader(objects)

    def _layout(self, tensor: Any) -> Any:
        if not readers.is_dense(tensor):
            raise Uncacheable
        storage = tensor.untyped_storage()
        place = self._spans.get((storage.data_ptr(), storage.nbytes()))
        if place is None:  # a worker's queue has just moved it to shared memory
            raise Uncacheable
        return place, tensor.storage_offset(), *readers.tensors([tensor])[0][1:]

    def _add_memory(self, spans: dict[Span, Any], written: set[int]) -> None:
        mappings, left = pages.mapped_files(), MOST_BYTES
        starts = [mapping.start for mapping in mappings]
        for span, owner in spans.items():
            mapping = mappings[bisect.bisect(starts, span[0]) - 1]
            is_mapped = mapping.start <= span[0] < mapping.end and not mapping.is_writable
            signature = files.signature_of(Lookup(mapping.path)) if is_mapped else ()
            if isinstance(owner, CONTAINERS):
                is_dict = isinstance(owner, dict)
                self._add(readers.entries([owner]) if is_dict else gc.get_referents(owner))
            elif getattr(getattr(owner, "dtype", None), "hasobject", False):
                self._add(owner.ravel("K").tolist())
            elif signature and signature[0] == mapping.inode and mapping.inode not in written:
                if files.is_recent(signature):
                    raise Uncacheable
                self._add([signature, mapping.offset + span[0] - mapping.start, span[1]])
            elif (left := left - span[1]) < 0:
                raise Uncacheable
            elif span[1]:
                self._hash.update(native.view(*span))

    def key_of(self, index: Any) -> bytes:
        return keys.key_of(self.digest, keys.modes(), index)


def _span_of(array: Any) -> Span:
    plain = sys.modules["numpy"].ndarray
    return native.span_of_array(plain.view(array, type=plain))
