"""Looks work up in the cache, keeps what is worth its bytes, and audits some of the hits."""

from __future__ import annotations

import contextlib
import functools
import resource
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple, TypeVar

from .. import failsafe
from ..apply.draws import global_marks
from ..failsafe import safely
from . import entries, keys
from .entries import NO_CONTEXT, Context, Entry
from .keys import Uncacheable
from .store import IS_OFF, Handle, Store, store_of

Result = TypeVar("Result")

# What a hit costs at least, and for each byte. Work is kept if it takes this many times as long.
HIT_SECONDS, BYTE_SECONDS, LEAST_GAIN = 4e-5, 4e-10, 3
# Storing must pay within this many epochs. What a byte takes differs tenfold between machines.
PAYBACK_EPOCHS = 2
# The seconds that this process has spent on storing, and the bytes.
_stored = [0.0, 1e6]
# Audits take at most this share of one process's time on a node.
AUDIT_SHARE = 0.01


class Use(NamedTuple):
    """What the process that loads a batch must know."""

    handle: Handle
    is_of_samples: bool


@dataclass
class Tally:
    """What the cache has done for one batch."""

    was_used: bool = False
    # The seconds of work that hits have spared, and of that which was stored.
    saved: float = 0
    stored: float = 0
    stored_bytes: int = 0
    kinds: set[str] = field(default_factory=set)
    # The kind of a hit that an audit has found to be wrong.
    mismatch: str = ""
    # Whether whole samples turned out to depend on more than their indices.
    is_unrepeatable: bool = False
    # It says on what, if that is known.
    obstacle: str = ""

    def add(self, other: Tally) -> None:
        self.was_used |= other.was_used
        self.saved, self.stored = self.saved + other.saved, self.stored + other.stored
        self.stored_bytes += other.stored_bytes
        self.kinds, self.mismatch = self.kinds | other.kinds, self.mismatch or other.mismatch

    def note_draw(self, line: str) -> None:
        self.obstacle = f"loading draws a random number, at {line}"


def attempt(function: Callable[..., Result], *arguments: Any) -> Result | None:
    """Returns None where the cache cannot serve. None of its errors reaches the job."""

    def call() -> Result | None:
        try:
            return function(*arguments)
        except (Uncacheable, OSError, RecursionError) as error:
            if failsafe.is_the_jobs(error):
                raise
            return None

    return safely(call)


def is_worth(seconds: float, size: int) -> bool:
    storing = size * _stored[0] / _stored[1] / PAYBACK_EPOCHS
    return seconds > LEAST_GAIN * (HIT_SECONDS + size * BYTE_SECONDS) + storing


class Stopwatch:
    """It leaves out the wait for a core, which would make cheap work seem worth keeping."""

    def __init__(self) -> None:
        self._sleeps, self._cpu, self._began = sleeps(), time.thread_time(), time.perf_counter()

    def seconds(self) -> float:
        has_slept = sleeps() > self._sleeps
        return time.perf_counter() - self._began if has_slept else time.thread_time() - self._cpu


def sleeps() -> int:
    """How often this thread has waited for anything but a core."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


class Scope:
    """The loading of one batch."""

    def __init__(self, store: Store, tally: Tally) -> None:
        self.store, self.tally, tally.was_used = store, tally, True
        # Within work that may be stored as a whole, nothing is looked up or stored.
        self.is_nested = False
        # What such work has read, and the seconds of its share that were spent beforehand.
        self.files: dict[Any, Any] | None = None
        self.earlier_seconds = 0.0

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        was_nested, self.is_nested = self.is_nested, True
        try:
            yield
        finally:
            self.is_nested = was_nested

    def find(self, key: bytes) -> Entry | None:
        parts = self.store.get(key)
        return parts and Entry.of(parts)  # type: ignore[return-value]

    def takes_audit(self, entry: Entry) -> bool:
        return bool(attempt(self.store.takes_audit, entry.seconds / AUDIT_SHARE))

    def hit(
        self, kind: str, entry: Entry | None, context: Context, watch: Stopwatch
    ) -> tuple[Any] | None:
        """Returns None if the work must be done: for a miss, or for an audit of the entry."""
        if entry is None or self.takes_audit(entry):
            return None
        found = attempt(lambda: (entry.value(context),))
        if found:
            self.note_hit(kind, entry.seconds - watch.seconds())
        return found

    def note_hit(self, kind: str, saved: float) -> None:
        self.tally.saved += saved
        self.tally.kinds.add(kind)

    def audit(self, kind: str, entry: Entry, right: Any, context: Context) -> None:
        if entries.differences(right, entry.value(context), context):
            self.mismatch(kind)

    def mismatch(self, kind: str) -> None:
        self.tally.mismatch = kind
        self.store.set_word(IS_OFF, 1)

    def keep(self, key: bytes, entry: Entry, key_seconds: float = 0) -> bool:
        """Returns whether the entry is worth keeping, even if there is no room for it."""
        if not is_worth(entry.seconds - LEAST_GAIN * key_seconds, entry.size()):
            return False
        began = time.thread_time()
        if self.store.put(key, entry.parts()):
            _stored[:] = _stored[0] + time.thread_time() - began, _stored[1] + entry.size()
            self.tally.stored += entry.seconds
            self.tally.stored_bytes += entry.size()
        return True


_local = threading.local()


def current() -> Scope | None:
    """Returns that of the batch which this thread is loading, unless the call is nested."""
    scope = enclosing()
    return None if scope is None or scope.is_nested or failsafe.failure else scope


def enclosing() -> Scope | None:
    return getattr(_local, "scope", None)


def scope_of(use: Use | None, tally: Tally) -> Scope | None:
    def opened(handle: Handle) -> Scope | None:
        store = store_of(handle)
        return None if store.word(IS_OFF) else Scope(store, tally)

    return use and attempt(opened, use.handle)


@contextlib.contextmanager
def entered(scope: Scope | None) -> Iterator[None]:
    outer, _local.scope = enclosing(), scope
    try:
        yield
    finally:
        _local.scope = outer


def decoded(kind: str, file: Any, arguments: Any, decode: Callable[[], Any]) -> Any:
    """Returns what `decode` does, which must follow from the file and the arguments alone."""
    return computed(kind, lambda: keys.key_of(kind, keys.identity_of(file), arguments), decode)


def computed(kind: str, key_now: Callable[[], bytes], decode: Callable[[], Any]) -> Any:
    """Returns what `decode` does. That is stored only if it draws nothing and keeps the key."""
    scope, watch = current(), Stopwatch()
    if scope is None or not (key := attempt(key_now)):
        return decode()
    entry = attempt(scope.find, key)
    if hit := scope.hit(kind, entry, NO_CONTEXT, watch):
        return hit[0]
    marks, watch = global_marks(), Stopwatch()
    with scope.nested():
        value = decode()
    seconds = watch.seconds()

    def follow_up() -> None:
        if global_marks() != marks or key_now() != key:
            return
        if entry:
            scope.audit(kind, entry, value, NO_CONTEXT)
        elif value is not None and is_worth(seconds, 0) and scope.store.has_room():
            scope.keep(key, entries.entry_of(value, seconds, NO_CONTEXT, only_plain=True))

    attempt(follow_up)
    return value


def decoder(kind: str, is_pure: Callable[..., bool] = lambda *_, **__: True) -> Callable[..., Any]:
    """Returns what `patching.wrap` takes, for a function whose first argument is a path."""

    def decoding(decode: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not args or isinstance(args[0], int) or not is_pure(*args, **kwargs):
            return decode(*args, **kwargs)
        call = functools.partial(decode, *args, **kwargs)
        return decoded(kind, args[0], (decode.__name__, args, kwargs), call)

    return decoding
