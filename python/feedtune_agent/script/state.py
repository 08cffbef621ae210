"""Sums up what a dataset holds, cheaply enough to do while the job trains."""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import sysconfig
import zlib
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

MOST_OBJECTS = 1000
# Of a longer list or array, this many evenly spread items count. Fewer are looked into.
MOST_ITEMS, MOST_ELEMENTS, MOST_OPENED = 1 << 14, 1 << 16, 16
ATOMS = (type(None), bool, int, float, complex, str, bytes, range)
CONTAINERS = (list, tuple, set, frozenset, deque, dict)
# Workers share these with the main process, or they hold no data.
SKIPPED_MODULES = ("multiprocessing", "threading", "logging", "_io", "_thread", "tqdm")

# A hash for each part, by its name in the code.
State = dict[str, int]


def state_of(**roots: Any) -> State:
    """Follows attributes, containers, closures and the globals that the user's methods read."""
    state: State = {}
    waiting, seen = deque(roots.items()), set()
    while waiting and len(state) < MOST_OBJECTS:
        name, value = waiting.popleft()
        if isinstance(value, ATOMS):
            state[name] = hash((value, value == -1))  # -1 hashes as -2 does
        elif id(value) not in seen and not _is_skipped(value):
            seen.add(id(value))
            with contextlib.suppress(Exception):  # a part that cannot be read is not watched
                state[name] = _summary(value)
                waiting.extend(_parts(name, value))
    return state


def first_change(before: State, now: State) -> str | None:
    return next((name for name in (*now, *before) if before.get(name) != now.get(name)), None)


def _is_skipped(value: Any) -> bool:
    return isinstance(value, ModuleType) or type(value).__module__.startswith(SKIPPED_MODULES)


def _spread(container: Any, most: int) -> tuple[int, list[Any]]:
    """Returns its length and some items, past a subclass's methods, which may load samples."""
    kind: Any = next(kind for kind in CONTAINERS if isinstance(container, kind))
    length = kind.__len__(container)
    if kind in (list, tuple):
        return length, list(kind.__getitem__(container, slice(None, None, length // most + 1)))
    items = dict.values(container) if kind is dict else kind.__iter__(container)
    return length, list(itertools.islice(items, most))


def _summary(value: Any) -> int:
    kind = type(value)
    if hasattr(kind, "data_ptr"):  # PyTorch counts a tensor's changes
        return hash((value.data_ptr(), 0 if value.is_shared() else value._version))
    if hasattr(kind, "__array_interface__") and hasattr(kind, "flat"):
        if kind.__name__ == "memmap":
            return id(value)
        return zlib.crc32(value.flat[:: value.size // MOST_ELEMENTS | 1].tobytes())
    if isinstance(value, CONTAINERS):
        length, items = _spread(value, MOST_ITEMS)
        is_plain = bool(items) and isinstance(items[0], ATOMS)
        with contextlib.suppress(TypeError):
            return hash((length, *(items if is_plain else map(id, items))))
        return hash((length, *map(id, items)))
    return 0 if isinstance(value, MethodType) else id(value)


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (list, tuple, deque, dict)):
        items = _spread(value, MOST_OPENED)[1]
        yield from ((f"{name}[{n}]", v) for n, v in enumerate(items) if not isinstance(v, ATOMS))
        if type(value) in CONTAINERS:
            return
    if isinstance(value, FunctionType):
        if _is_users(value.__code__):
            yield from zip(value.__code__.co_freevars, _cells(value))
            used = _globals_read(value.__code__)
            yield from ((word, value.__globals__.get(word)) for word in used)
    elif isinstance(value, MethodType):
        yield from ((name, value.__self__), (f"{name}()", value.__func__))
    elif isinstance(value, functools.partial):
        yield from ((f"{name}.{a}", getattr(value, a)) for a in ("func", "args", "keywords"))
    elif isinstance(value, type):
        members = {k: v for kind in value.__mro__[::-1] for k, v in vars(kind).items()}
        if any(isinstance(v, FunctionType) and _is_users(v.__code__) for v in members.values()):
            wanted = (k for k in members if k not in ("__init__", "__dict__", "_abc_impl"))
            yield from ((f"{value.__name__}.{k}", members[k]) for k in wanted)
    elif not hasattr(type(value), "data_ptr"):
        yield from ((f"{name}.{k}", v) for k, v in getattr(value, "__dict__", {}).items())
        yield f"type({name})", type(value)


def _cells(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


@functools.cache
def _is_users(code: CodeType) -> bool:
    file = code.co_filename
    return "-packages/" not in file and not file.startswith((sysconfig.get_path("stdlib"), "<fro"))


@functools.cache
def _globals_read(code: CodeType) -> list[str]:
    own = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"]
    inner = (_globals_read(part) for part in code.co_consts if isinstance(part, CodeType))
    return sorted({*own, *itertools.chain(*inner)})
