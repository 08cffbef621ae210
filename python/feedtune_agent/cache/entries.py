"""Turns a result into the parts of a record, and back into a fresh copy."""

from __future__ import annotations

import bisect
import functools
import pickle
import sys
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

from .. import failsafe
from ..apply import digests, native, transport
from ..apply.native import Span
from .keys import Uncacheable

# For a library's class, a function that returns what `__reduce__` does, and loses nothing.
reducers: dict[type, Callable[[Any], Any]] = {}
LEAST_ADDRESS = 1 << 20


class Context:
    """What a result may share with its inputs. Equal keys mean equal lists of those.

    A result refers to them by their places, so a hit shares with its own inputs what the work
    itself would have. `spans` maps each block of memory to its owner, or to None if a result that
    uses the block cannot be cached.
    """

    def __init__(self, objects: Sequence[Any] = (), spans: dict[Span, Any] | None = None) -> None:
        self.objects, self.spans = objects, list((spans or {}).items())

    @functools.cached_property
    def places(self) -> dict[int, int]:
        return dict(zip(map(id, self.objects), range(len(self.objects))))

    @functools.cached_property
    def _by_address(self) -> list[tuple[Span, int]]:
        return sorted((span, place) for place, (span, _) in enumerate(self.spans) if span[1])

    @functools.cached_property
    def _ends(self) -> list[int]:
        """The highest end among the blocks up to each."""
        ends = [0]
        for span, _ in self._by_address:
            ends.append(max(ends[-1], sum(span)))
        return ends

    def place_of(self, span: Span) -> int | None:
        """That of the block within which a span lies, or None if it overlaps none."""
        count = bisect.bisect(self._by_address, ((sum(span), 0), 0))
        if not span[1] or self._ends[count] <= span[0]:
            return None
        for outer, place in reversed(self._by_address[max(0, count - 8) : count]):
            if outer[0] <= span[0] and sum(span) <= sum(outer) and self.spans[place][1] is not None:
                return place
        raise Uncacheable


NO_CONTEXT = Context()


class Entry(NamedTuple):
    # What the work has taken, and the signatures of the files that it has read beside its key's.
    seconds: float
    files: dict[Any, Any]
    packed: bytes
    blocks: Sequence[Any] = ()

    def parts(self) -> list[Any]:
        return [pickle.dumps((self.seconds, self.files, self.packed)), *self.blocks]

    @classmethod
    def of(cls, parts: list[Any]) -> Entry:
        return cls(*pickle.loads(parts[0]))._replace(blocks=parts[1:])

    def size(self) -> int:
        return len(self.packed) + sum(map(len, self.blocks))

    def value(self, context: Context) -> Any:
        return _Unpacker(self.packed, self.blocks, context).load()


class _Packer(transport.Packer):
    def __init__(self, context: Context) -> None:
        super().__init__(None)
        self._context = context

    def persistent_id(self, value: Any) -> Any:
        places = self._context.places
        if type(value) is int and value > LEAST_ADDRESS and value in places:
            return -1 - places[value]  # MONAI notes the id of each transform in its result
        return places.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        return reducers.get(type(value), super().reducer_override)(value)

    def _is_borrowed(self, span: Span) -> bool:
        return self._context.place_of(span) is not None

    def _reduce_memory(self, span: Span) -> Any:
        if (place := self._context.place_of(span)) is not None:
            return _within, (place, span[0] - self._context.spans[place][0][0], span[1])
        return self._copied(span, is_mapped=span[1] >= transport.MAPPED_BYTES)


def _within(place: int, offset: int, size: int, context: Context) -> Any:
    (address, _), owner = context.spans[place]
    return native.owned_view(address + offset, size, owner)


class _Unpacker(transport.Unpacker):
    def __init__(self, packed: bytes, blocks: Sequence[Any], context: Context) -> None:
        super().__init__(packed, blocks, None)
        self._context = context

    def persistent_load(self, place: int) -> Any:
        objects = self._context.objects
        return objects[place] if place >= 0 else id(objects[-1 - place])

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _within.__name__):
            return functools.partial(_within, context=self._context)
        return super().find_class(module, name)


def differences(a: Any, b: Any, context: Context) -> list[str]:
    return digests.differences(*(digests.digests_of(value, context.places) for value in (a, b)))


def entry_of(value: Any, seconds: float, context: Context, only_plain: bool = False) -> Entry:
    """Its blocks are the value's own memory, so store or copy it before the value is used."""
    packer, modules = _Packer(context), len(sys.modules)
    try:
        packed = packer.pack(value)
        entry = Entry(seconds, {}, packed, [native.view(*span) for span in packer.blocks])
        is_whole = packer.is_plain or not (
            only_plain or differences(value, entry.value(context), context)
        )
    except Exception as error:  # a class's own pickling may raise anything
        if failsafe.is_the_jobs(error):
            raise
        raise Uncacheable from None
    if not is_whole or len(sys.modules) != modules:
        raise Uncacheable
    return entry
