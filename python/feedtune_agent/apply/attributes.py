"""Narrows the watched state to the attributes that loading reads.

A collate function may be a method of the model, whose weights change in each step. A worker reports
each attribute that it reads beyond the watched ones, and its batch is then not used.
"""

from __future__ import annotations

import functools
import types
from typing import Any, Callable

from ..source import names_in

HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8
# With one of these, code gets at all of an object's attributes.
WHOLE = frozenset({"__dict__", "__getstate__", "__reduce__", "__reduce_ex__"})

# For each class, the attributes of its objects that are watched. Any other class is watched whole.
Watched = dict[type, set[str]]
# The id of a class, and the name of an attribute.
Read = tuple[int, str]


class _Plain:
    pass


@functools.lru_cache(maxsize=1024)
def can_report(kind: type) -> bool:
    """Whether its objects hold only attributes, each of which is read through the class."""
    parents = kind.__mro__[:-1]
    methods = (m for p in parents for name, m in vars(p).items() if name != "__getattribute__")
    codes = (method.__code__ for method in methods if type(method) is types.FunctionType)
    return (
        bool(kind.__dictoffset__ and kind.__basicsize__ <= _Plain.__basicsize__)
        and all(p.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE for p in parents)
        and not any("__getattribute__" in names_in(code) for code in codes)
    )


def report_reads(watched: Watched) -> set[Read]:
    """Call it in a fork. Returns a set that gains each read of an attribute that is not watched."""
    unwatched: set[Read] = set()
    by_id = {id(kind): names for kind, names in watched.items() if WHOLE.isdisjoint(names)}

    def reporting(read: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
        def __getattribute__(value: Any, name: str) -> Any:
            if name not in by_id.get(id(type(value)), (name,)):
                unwatched.add((id(type(value)), name))
            return read(value, name)

        return __getattribute__

    readers = {kind: kind.__getattribute__ for kind in watched if id(kind) in by_id}
    for kind, read in readers.items():
        type.__setattr__(kind, "__getattribute__", reporting(read))  # type: ignore[arg-type]
    return unwatched


def add(watched: Watched, reads: frozenset[Read]) -> None:
    by_id = {id(kind): names for kind, names in watched.items()}
    for kind, name in reads:
        by_id[kind].add(name)
