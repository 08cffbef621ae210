"""Finds all the state that a dataset and its collate function can reach.

It works on whole levels of the object graph at once, so that a million paths cost no Python loop.
"""

from __future__ import annotations

import array
import copyreg
import ctypes
import datetime
import functools
import gc
import io
import mmap
import re
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import chain, compress, repeat
from operator import is_not
from typing import Any, Callable

from ..patching import loaded_class
from . import attributes, draws, native, readers
from .native import HEADER, WORD, Span
from .origins import (
    LOOKUPS,
    Origin,
    has_scratch,
    is_cache,
    names_of,
    origin_of,
    origin_of_class,
)
from .readers import Reader

# A container with more items is watched as a block of memory.
LONG = 4096
# The attributes of this many objects are remembered by name, for messages.
MOST_LABELLED = 2000
# Of more objects of one class, all attributes are watched, which is quicker.
MOST_NARROWED = 256
SEMAPHORE_BYTES = 32
SCALARS = (
    *(type(None), bool, int, float, complex, str, bytes, range, re.Pattern, type(...)),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
    *(types.CodeType, types.FrameType, types.TracebackType, types.GetSetDescriptorType),
    *(types.MemberDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
)
CONTAINERS = (list, dict, set, frozenset, tuple, deque)
BUFFERS = (bytearray, array.array, memoryview, mmap.mmap, ctypes.c_int.__mro__[-2])
FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
# Python and PyTorch call these without the dataset's code naming them.
IMPLICIT = re.compile(r"__(?!init|new|del__|repr|module|doc|dict|weakref|annot|abstract)\w+__")
CONSTRUCTORS = ("__init__", "__new__")

Visit = Callable[[list[Any]], None]


class Reach:
    def __init__(self, roots: dict[str, Any], narrowed: attributes.Watched | None = None) -> None:
        self.narrowed = {kind: set(names) for kind, names in (narrowed or {}).items()}
        # The classes that could be narrowed, and the attributes of the objects that are.
        self.narrowable: set[type] = set()
        self.partly_read: list[dict[str, Any]] = []
        self.watched: defaultdict[Reader, list[Any]] = defaultdict(list)
        # Each block of memory, with an object that keeps it alive.
        self.spans: dict[Span, Any] = {}
        self.files: list[Any] = []
        self.labels = {id(value): name for name, value in roots.items()}
        # The files of the user's code that was met.
        self.sources: set[str] = set()
        self.asks_for_worker = False
        # All that can change, by id. Holding an object keeps its address from being used again.
        self.objects: dict[int, Any] = {}
        # The generators of libraries' random transforms, and those transforms' attributes.
        self.generators: draws.Generators = {}
        self.scratch: list[dict[str, Any]] = []
        self._skip(draws.global_generators().values())
        self._held: list[Any] = []
        self._visits: dict[type, Visit | None] = {}
        self._done: set[tuple[int, object]] = set()
        # The names that the code uses, and the members that wait for theirs to be used.
        self.names: dict[Origin, set[str]] = defaultdict(set)
        self._unnamed: defaultdict[tuple[Origin, str], list[Any]] = defaultdict(list)
        self._next = list(roots.values())
        while self._next:
            self._visit_level()
        self._visits.clear()  # with these in a cycle, the dataset would outlive its loader

    def _skip(self, generators: Iterable[draws.PythonGenerator]) -> None:
        """A draw from one of these is no change of state, since each batch is seeded."""
        self.objects.update((id(source), source) for source in draws.sources_of(generators))

    def _visit_level(self) -> None:
        level, self._next = self._next, []
        kinds = set(map(type, level))
        for kind in _in_order(kinds - self._visits.keys()):
            self._visits[kind] = self._visit_for(kind)
        wanted = {kind for kind in kinds if self._visits[kind]}
        if wanted != kinds:
            level = (
                list(compress(level, map(wanted.__contains__, map(type, level)))) if wanted else []
            )
        groups: dict[type, list[Any]] = {
            kind: [] if len(wanted) > 1 else level for kind in _in_order(wanted)
        }
        for value in level if len(wanted) > 1 else ():
            groups[type(value)].append(value)
        for kind, group in groups.items():
            if kind is not tuple or len(group) < LONG:  # a cycle has something mutable in it
                fresh = dict(zip(map(id, group), group))
                for known in fresh.keys() & self.objects.keys():
                    del fresh[known]
                self.objects.update(fresh)
                group = list(fresh.values())
            visit = self._visits[kind]
            if group and visit:
                visit(group)

    def _visit_for(self, kind: type) -> Visit | None:
        numbers = loaded_class("numpy", "generic"), loaded_class("numpy", "dtype")
        is_scalar = issubclass(kind, (*SCALARS, *numbers, loaded_class("decimal", "Decimal")))
        if kind is object or (is_scalar and not kind.__dictoffset__) or is_cache(kind):
            return None
        special: list[tuple[Any, Callable[[Any], None]]] = [
            (type, lambda value: self._class(value, is_called=True)),
            (types.FunctionType, self._function),
            (types.BuiltinFunctionType, self._built_in),
            (types.ModuleType, lambda module: self._module(module, is_whole=True)),
            (type(functools.cache(len)), self._memoized),
            (weakref.ReferenceType, lambda ref: self._next.append(weakref.ref.__call__(ref))),
            (weakref.ProxyTypes, self._proxy),
            (FILES, self._file),
            (loaded_class("_multiprocessing", "SemLock"), self._semaphore),
        ]
        for base, visit in special:
            if issubclass(kind, base):
                return lambda group: deque(map(visit, group), 0).clear()
        if kind in (tuple, frozenset):
            return lambda group: self._next.extend(gc.get_referents(*group))
        names = self.narrowed.get(kind, attributes.WHOLE)
        is_narrowed = attributes.WHOLE.isdisjoint(names)
        self._class(kind, is_called=False, is_whole=not is_narrowed)
        if is_narrowed:
            self._use(Origin.LIBRARY, frozenset(names))
            return functools.partial(self._narrowed, kind)
        return functools.partial(self._instances, kind, is_scalar)

    def _narrowed(self, kind: type, group: list[Any]) -> None:
        if len(group) > MOST_NARROWED:
            self._instances(kind, False, group)
            return
        self.watched[readers.classes_and_dicts] += group
        for held in readers.classes_and_dicts(group)[1::2]:
            self.partly_read.append(held)
            self.labels[id(held)] = kind.__name__
            for name in sorted(self.narrowed[kind]):
                self.labels.setdefault(id(held.get(name)), f"{kind.__name__}.{name}")
                self._bind(held, name, is_attribute=True)

    def _instances(self, kind: type, is_scalar: bool, group: list[Any]) -> None:
        self._attributes(kind, group)
        if has_scratch(kind):
            deque(map(self._with_scratch, group), 0)
        elif len(group) <= MOST_NARROWED:
            self.narrowable.add(kind)
        if issubclass(kind, loaded_class("torch", "Tensor")):
            self._tensors(group)
            return
        base = next((base for base in CONTAINERS if issubclass(kind, base)), None)
        short = self._without_long(base, group) if base in (list, dict, set) else group
        if base is dict:
            self.watched[readers.entries] += short
        if kind is not dict:
            self.watched[readers.references] += short
        if kind is types.GeneratorType:  # first, since this gives it a frame to refer to
            self.watched[readers.progress] += [g for g in group if g.gi_frame]
            frames = (g.gi_frame for g in group if g.gi_frame)
            self._next += chain.from_iterable(self._frame(frame) for frame in frames)
        parts = gc.get_referents(*short)
        is_built_in = kind in CONTAINERS  # or else each refers to its class
        self._next += parts if is_built_in else compress(parts, map(is_not, parts, repeat(kind)))
        if issubclass(kind, loaded_class("numpy", "ndarray")):
            self._arrays(group)
        elif issubclass(kind, loaded_class("torch", "Generator")):
            self.watched[readers.generators] += group
        elif not (base or is_scalar) and _has_fields(kind):
            self.watched[readers.fields] += group
        if issubclass(kind, BUFFERS):
            self.watched[readers.buffers] += group
            self.spans.update(zip(readers.buffers(group), group))
        elif issubclass(kind, (io.BytesIO, io.StringIO)):
            self.watched[readers.contents] += group

    def _attributes(self, kind: type, group: list[Any]) -> None:
        """A __dict__ is made when it is first asked for, which would later look like a change."""
        getters = (vars(parent).get("__dict__") for parent in kind.__mro__)
        in_c = types.GetSetDescriptorType, types.MemberDescriptorType
        getter = next((getter for getter in getters if isinstance(getter, in_c)), None)
        dicts = list(map(getter.__get__, group)) if getter else []
        self._next += dicts
        for held in dicts[: max(0, MOST_LABELLED - len(self.labels))]:
            self.labels[id(held)] = kind.__name__
            for name, value in list(held.items()):
                self.labels.setdefault(id(value), f"{kind.__name__}.{name}")

    def _with_scratch(self, transform: Any) -> None:
        """A library's random transform, for one, notes its latest draws in its attributes."""
        held = vars(transform)
        self.objects[id(held)] = held
        self.scratch.append(held)
        self._next += held.values()
        owned = filter(
            None, map(draws.generator_of, [getattr(transform, "R", None), *held.values()])
        )
        fresh = {str(id(g.source)): g for g in owned if id(g.source) not in self.objects}
        self.generators.update(fresh)
        self._skip(fresh.values())

    def _without_long(self, base: Any, group: list[Any]) -> list[Any]:
        if max(map(base.__len__, group)) <= LONG:
            return group
        for container in (container for container in group if base.__len__(container) > LONG):
            self.watched[readers.fields].append(container)
            self.spans[native.span_of_table(container)] = container
            self._held.append(gc.get_referents(container))
            self._next += self._held[-1]
        return [container for container in group if base.__len__(container) <= LONG]

    def _arrays(self, group: list[Any]) -> None:
        self.watched[readers.arrays] += group
        plain = sys.modules["numpy"].ndarray
        for value in group:
            elements = plain.view(value, type=plain)
            self.spans[native.span_of_array(elements)] = value
            if elements.dtype.hasobject:
                self._held.append(elements.ravel("K").tolist())
                self._next += self._held[-1]

    def _tensors(self, group: list[Any]) -> None:
        self.watched[readers.tensors] += group
        with sys.modules["torch"]._C.DisableTorchFunction():
            for tensor in filter(readers.is_dense, group):
                storage = tensor.untyped_storage()
                self.spans[storage.data_ptr(), storage.nbytes()] = storage
                if id(tensor) in self.labels:
                    self.labels[id(storage)] = self.labels[id(tensor)]

    def _file(self, file: Any) -> None:
        """The guard follows its position and its contents."""
        self.files.append(file)
        self.watched[readers.are_closed].append(file)

    def _semaphore(self, semaphore: Any) -> None:
        self.spans[semaphore.handle, SEMAPHORE_BYTES] = semaphore

    def _proxy(self, proxy: Any) -> None:
        target = native.pointer_at(id(proxy) + HEADER)
        self._next.append(ctypes.cast(target, ctypes.py_object).value)

    def _built_in(self, function: Any) -> None:
        if not isinstance(function.__self__, types.ModuleType):
            self._next.append(function.__self__)

    def _memoized(self, function: Any) -> None:
        """What a library has memoized is its own affair. The user's cache is the job's state."""
        self._next.append(function.__wrapped__)
        if origin_of(getattr(function.__wrapped__, "__globals__", {})) is Origin.USER:
            self._next += gc.get_referents(function)

    def _frame(self, frame: types.FrameType) -> Iterable[Any]:
        self._code(frame.f_code, frame.f_globals)
        return list(frame.f_locals.values())

    def _function(self, function: types.FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or ())
        for name, cell in (pair for pair in cells if pair[0] != "__class__"):
            self._next.append(cell)
            for value in (cell, *gc.get_referents(cell)):
                self.labels.setdefault(id(value), name)
        self._next += function.__defaults__, function.__kwdefaults__
        if self._code(function.__code__, function.__globals__) is Origin.USER:
            self._next.append(vars(function))
            self.watched[readers.references].append(function)
        else:
            self._next.append(getattr(function, "__wrapped__", None))

    def _code(self, code: types.CodeType, namespace: dict[str, Any]) -> Origin:
        origin = origin_of(namespace)
        names = names_of(code, origin is Origin.USER)
        self._use(Origin.LIBRARY, names.others)
        if origin is Origin.FOUNDATION:
            return origin
        variables: Iterable[str] = names.globals & namespace.keys()
        if origin is Origin.USER:
            self.sources.add(code.co_filename)
            self.asks_for_worker |= "get_worker_info" in names.globals | names.others
            self._use(origin, names.others)
            variables = list(namespace) if names.globals & {"globals", "eval"} else names.globals
            imported = (sys.modules[name] for name in sorted(names.others & sys.modules.keys()))
            for module in chain(imported, map(namespace.get, sorted(variables))):
                if issubclass(type(module), types.ModuleType):
                    self._module(module, is_whole=not LOOKUPS.isdisjoint(names.others))
        for name in sorted(variables):
            self._bind(namespace, name)
        return origin

    def _module(self, module: Any, is_whole: bool) -> None:
        namespace = object.__getattribute__(module, "__dict__")
        origin = origin_of(namespace)
        is_whole = is_whole and origin is Origin.USER and module is not sys.modules.get("__main__")
        if origin is not Origin.FOUNDATION and self._is_new(namespace, is_whole):
            if origin is Origin.USER and module is not sys.modules.get("__main__"):
                self.watched[readers.lengths].append(namespace)
            for name in (name for name in list(namespace) if not name.startswith("__")):
                self._offer(origin, namespace, name, is_used=is_whole)

    def _class(self, kind: type, is_called: bool, is_whole: bool = True) -> None:
        """A constructor counts only if the class is named, and not just the type of an object."""
        for parent in kind.__mro__:
            origin = origin_of_class(parent)
            members = gc.get_referents(vars(parent))[0]
            if origin is Origin.FOUNDATION:
                if not is_called and self._is_new(members, False):  # it calls a subclass's methods
                    self._use(Origin.LIBRARY, _names_in_class(parent))
                continue
            for name in sorted(members.keys() & CONSTRUCTORS) if is_called else ():
                self._bind(members, name)
            if not self._is_new(members, is_whole):
                continue
            self.labels[id(members)] = parent.__name__
            if origin is Origin.USER:
                copyreg._slotnames(parent)  # type: ignore[attr-defined]  # as pickling would later
                self.watched[readers.lengths].append(members)
            for name in list(members):
                if IMPLICIT.fullmatch(name):
                    self._bind(members, name)
                elif not name.startswith("__"):
                    self._offer(Origin.LIBRARY, members, name, is_whole and origin is Origin.USER)

    def _offer(self, origin: Origin, namespace: dict[str, Any], name: str, is_used: bool) -> None:
        if is_used or name in self.names[origin]:
            self._bind(namespace, name)
        else:
            self._unnamed[origin, name].append(namespace)

    def _use(self, origin: Origin, names: frozenset[str]) -> None:
        fresh = names - self.names[origin]
        self.names[origin] |= fresh
        for name in sorted(fresh):
            for namespace in self._unnamed.pop((origin, name), ()):
                self._bind(namespace, name)

    def _bind(self, namespace: dict[str, Any], name: str, is_attribute: bool = False) -> None:
        if not self._is_new(namespace, name):
            return
        self.watched[readers.bindings].append((namespace, name))
        value = namespace.get(name)
        if issubclass(type(value), types.ModuleType) and not is_attribute:
            self._module(value, is_whole=False)
        else:
            self._next.append(value)
            self.labels.setdefault(id(value), name)

    def _is_new(self, namespace: dict[str, Any], part: object) -> bool:
        count = len(self._done)
        self._done.add((id(namespace), part))
        return len(self._done) > count


def _in_order(kinds: Iterable[type]) -> list[type]:
    """Each rank must find the same objects in the same order, whatever their addresses."""
    return sorted(kinds, key=lambda kind: (str(kind.__module__), kind.__qualname__))


def _has_fields(kind: type) -> bool:
    """Whether its objects hold more than attributes and slots."""
    slots = sum(
        isinstance(member, types.MemberDescriptorType)
        for parent in kind.__mro__
        if "__slots__" in vars(parent)
        for member in vars(parent).values()
    )
    pointers = slots + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    is_plain = kind in (types.CellType, types.MethodType, types.GeneratorType)
    return not is_plain and kind.__basicsize__ > HEADER + WORD * pointers


@functools.lru_cache(maxsize=1024)
def _names_in_class(kind: type) -> frozenset[str]:
    methods = (m for m in vars(kind).values() if type(m) is types.FunctionType)
    return frozenset().union(*(names_of(method.__code__, False).others for method in methods))
