"""Gives a dataset an earlier state for a while, so that a stream can be read again as it was."""

from __future__ import annotations

import contextlib
import gc
import types
from collections import deque
from collections.abc import Iterator
from typing import Any, Callable

from ..failsafe import Refused
from ..patching import loaded_class
from . import native, readers
from .reach import Reach

MOST_OBJECTS, MOST_BYTES = 200_000, 256 << 20

# It reads a list of values, and writes one back.
Place = tuple[Callable[[], list[Any]], Callable[[list[Any]], object]]


class Rollback:
    def __init__(self, reach: Reach) -> None:
        blocks = {span: owner for span, owner in reach.spans.items() if _is_private(owner, span)}
        if len(reach.objects) > MOST_OBJECTS or sum(size for _, size in blocks) > MOST_BYTES:
            raise Refused("the stream holds too much for feedtune to keep a copy")
        self._places = [place for value in reach.objects.values() for place in _places_in(value)]
        self._places += (_binding(*pair) for pair in reach.watched[readers.bindings])
        self._places += (_block(owner, span) for span, owner in blocks.items())
        self._saved = [read() for read, _ in self._places]

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for (read, write), saved in zip(self._places, self._saved):
                if not readers.are_same(saved, now := read()):
                    undo.callback(write, now)
                    write(saved)
            yield


def _places_in(value: Any) -> Iterator[Place]:
    kind: Any = next((k for k in (dict, list, set, deque) if issubclass(type(value), k)), None)
    if kind is not None:

        def refill(items: list[Any]) -> None:
            kind.clear(value)
            getattr(kind, "extend" if kind in (list, deque) else "update")(value, items)

        yield lambda: list((dict.items if kind is dict else kind.__iter__)(value)), refill
    if type(value) is types.CellType:
        yield _member(vars(types.CellType)["cell_contents"], value)
    for parent in (parent for parent in type(value).__mro__ if "__slots__" in vars(parent)):
        slots = (s for s in vars(parent).values() if isinstance(s, types.MemberDescriptorType))
        yield from (_member(slot, value) for slot in slots)


def _member(slot: Any, owner: Any) -> Place:
    def read() -> list[Any]:
        with contextlib.suppress(AttributeError, ValueError):  # it is not set
            return [slot.__get__(owner)]
        return []

    return read, lambda values: slot.__set__(owner, *values) if values else slot.__delete__(owner)


def _binding(namespace: dict[str, Any], name: str) -> Place:
    def write(values: list[Any]) -> None:
        kind = next((k for k in gc.get_referrers(namespace) if isinstance(k, type)), None)
        if kind is not None:  # a class caches its members
            type.__setattr__(kind, name, *values) if values else type.__delattr__(kind, name)
        elif values:
            namespace[name] = values[0]
        else:
            del namespace[name]

    return lambda: [namespace[name]] if name in namespace else [], write


def _is_private(owner: Any, span: native.Span) -> bool:
    if isinstance(owner, loaded_class("torch", "UntypedStorage")):
        return (owner.data_ptr(), owner.nbytes()) == span and not owner.is_shared()
    array = loaded_class("numpy", "ndarray")
    if not isinstance(owner, array) or owner.dtype.hasobject or native.span_of_array(owner) != span:
        return False
    return bool(owner.flags.writeable and (owner.base is None or isinstance(owner.base, array)))


def _block(owner: Any, span: native.Span) -> Place:
    def write(content: list[Any]) -> None:
        if content and _is_private(owner, span):
            native.view(*span)[:] = content[0]

    return lambda: [bytes(native.view(*span))] if _is_private(owner, span) else [], write
