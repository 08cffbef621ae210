"""Caches a list of a library's transforms, up to its first member that draws a random number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, Callable

from ..apply.draws import global_marks
from . import entries, keys, memo
from .entries import Context, Entry
from .keys import Key, Uncacheable
from .memo import Scope, Stopwatch, attempt

KIND = "transformed samples"
# A list is left alone once this many of its results in a row were not worth keeping.
MOST_MISSES = 4
# It takes a value, and the places of the first member to run and of the one after the last.
Run = Callable[[Any, int, int], Any]
# Its result changes with each draw that a member can make.
Marks = Callable[[], Any]

# The classes that were seen to draw, or to change themselves.
_impure: set[type] = set()
_misses: Counter[bytes | type] = Counter()


def depend_on(path: Any) -> None:
    """A member that reads a file calls this first. None stands for one that cannot be named."""
    if (scope := memo.enclosing()) is not None and scope.files is not None:
        scope.files[path] = attempt(keys.identity_of, path)


def transformed(
    members: Sequence[Any], options: Any, value: Any, run: Run, marks: Marks = global_marks
) -> Any:
    """Returns what `run` does for all the members. `options` is all else that it depends on."""
    scope, done = memo.current(), 0
    if scope is not None and (prefix := attempt(_Prefix, scope, members, options, value)):
        value, done = prefix.apply(value, run, marks)
    return run(value, done, len(members)) if done < len(members) or not done else value


class _Prefix:
    def __init__(self, scope: Scope, members: Sequence[Any], options: Any, value: Any) -> None:
        self._scope, self._members, self._options = scope, members, options
        self._watch = Stopwatch()
        self._state, self._steps = self._states()
        if not self._steps or _misses[self._steps[-1][0]] >= MOST_MISSES:
            raise Uncacheable
        self._input = Key(value)
        self._digest = self._input.add()

    def _states(self) -> tuple[Key, list[tuple[bytes, int]]]:
        """Lists, after each member that may be cached, the key so far and its count of objects."""
        state, steps = Key(KIND, keys.modes(), self._options), []
        for member in self._members:
            if type(member) in _impure or not keys.is_trusted(type(member)):
                break
            try:
                steps.append((state.add(member), len(state.objects)))
            except Uncacheable:
                break
        return state, steps

    def _key(self, count: int) -> bytes:
        return keys.key_of(self._steps[count - 1][0].hex(), self._digest.hex())

    def _context(self, count: int) -> Context:
        objects = [*self._input.objects, *self._state.objects[: self._steps[count - 1][1]]]
        return Context(objects, dict.fromkeys([*self._input.spans, *self._state.spans]))

    def _longest(self) -> tuple[Entry, int] | None:
        for count in range(len(self._steps), 0, -1):
            entry = self._scope.find(self._key(count))
            if entry and _are_unchanged(entry.files):
                # A new worker learns here where the list turns random.
                _impure.update(map(type, self._members[count : len(self._steps)][:1]))
                return entry, count
        return None

    def apply(self, value: Any, run: Run, marks: Marks) -> tuple[Any, int]:
        """Returns the result of the first members, and their number."""
        scope = self._scope
        entry, count = attempt(self._longest) or (None, len(self._steps))
        context = self._context(count)
        if hit := scope.hit(KIND, entry, context, self._watch):
            return hit[0], count
        if not entry and not attempt(scope.store.has_room):
            return value, 0
        key_seconds, watch, given, before = self._watch.seconds(), Stopwatch(), value, marks()
        scope.files, scope.earlier_seconds = {}, 0
        try:
            with scope.nested():
                for place in range(count):
                    value = run(value, place, place + 1)
                    if marks() != before:
                        _impure.add(type(self._members[place]))
                        return value, place + 1
                seconds = watch.seconds() + scope.earlier_seconds
                if not _are_unchanged(scope.files):
                    return value, count
                if entry:
                    attempt(scope.audit, KIND, entry, value, context)
                else:
                    state = self._steps[-1][0]
                    is_kept = attempt(self._keep, given, value, seconds, key_seconds)
                    _misses[state] = 0 if is_kept else _misses[state] + 1
        finally:
            scope.files = None
        return value, count

    def _keep(self, given: Any, value: Any, seconds: float, key_seconds: float) -> bool:
        count = len(self._steps)
        for member, before, after in zip(self._members, self._steps, [*self._states()[1], None]):
            if before != after:
                _misses[type(member)] += 1  # a first call may only set it up
                if _misses[type(member)] >= MOST_MISSES:
                    _impure.add(type(member))
                return False
        # A library changes no image in place, and reading one changes how it is summed up.
        if Key(given, summed=self._input.summed).add() != self._digest:
            return False
        entry = entries.entry_of(value, seconds, self._context(count))
        files = self._scope.files or {}
        return self._scope.keep(self._key(count), entry._replace(files=files), key_seconds)


def _are_unchanged(files: dict[Any, Any]) -> bool:
    return all(found and attempt(keys.identity_of, f) == found for f, found in files.items())
