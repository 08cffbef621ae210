"""Decides, for the thread that is loading, what stands in for a file that it opens."""

from __future__ import annotations

import contextlib
import os
import pathlib
import threading
from collections.abc import Iterator
from typing import Any, Callable

from .. import failsafe
from .link import LONGEST_PATH

# These mean something else in another process.
OF_THE_PROCESS = (b"/proc/", b"/sys/", b"/dev/fd/", b"/dev/std")
PATHS = (str, bytes, pathlib.PurePath)
_local = threading.local()


class Source:
    def open(self, path: bytes) -> int | None:
        """Returns a descriptor for the caller to close, or None if it must open the file itself."""
        raise NotImplementedError

    def identity_of(self, path: bytes) -> tuple[int, ...] | None:
        """Returns a slow file's, as sure as opening it would make it, and otherwise None."""
        return None

    def original_of(self, status: os.stat_result) -> tuple[int, ...] | None:
        """Returns the identity of the file of which that is a copy, if it is one."""
        return None


@contextlib.contextmanager
def from_source(source: Source | None) -> Iterator[None]:
    outer, _local.source = getattr(_local, "source", None), source
    try:
        yield
    finally:
        _local.source = outer


@contextlib.contextmanager
def noted_by(note: Callable[[bytes], None]) -> Iterator[None]:
    outer, _local.note = getattr(_local, "note", None), note
    try:
        yield
    finally:
        _local.note = outer


def copy_of(file: Any) -> int | None:
    if (note := getattr(_local, "note", None)) and isinstance(file, PATHS):
        failsafe.safely(_asked, lambda _, path: note(path), Source(), file)
    found: int | None = _ask(lambda source, path: source.open(path), file)
    return found


def identity_of(file: Any) -> tuple[int, ...] | None:
    found: tuple[int, ...] | None = _ask(lambda source, path: source.identity_of(path), file)
    return found


def original_of(status: os.stat_result) -> tuple[int, ...] | None:
    source: Source | None = getattr(_local, "source", None)
    return source.original_of(status) if source else None


def _ask(method: Callable[[Source, bytes], Any], file: Any) -> Any:
    source = getattr(_local, "source", None)
    if source is None or failsafe.failure or not isinstance(file, PATHS):
        return None
    with from_source(None):
        return failsafe.safely(_asked, method, source, file)


def _asked(method: Callable[[Source, bytes], Any], source: Source, file: Any) -> Any:
    try:
        path = os.fsencode(file)
        path = path if path.startswith(b"/") else os.path.join(os.getcwdb(), path)
        is_plain = len(path) < LONGEST_PATH and b"\0" not in path
        return method(source, path) if is_plain and not path.startswith(OF_THE_PROCESS) else None
    except (OSError, UnicodeError) as error:
        if failsafe.is_the_jobs(error):
            raise
        return None
