"""Profiles single batches of a real job, in the process that loads them."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

from ..ahead import readers
from ..failsafe import safely
from ..measure.sampler import Recording, Sampler
from ..source import is_library
from .draws import global_marks


def profiled(load: Callable[..., Any], keep: Callable[[Recording], object]) -> Callable[..., Any]:
    """Returns a function that loads a batch as `load` does."""

    def loading(*arguments: Any) -> Any:
        sampler = safely(_start, id(sys._getframe()))
        if sampler is None:
            return load(*arguments)
        try:
            with readers.noting_opens(sampler.note_open):
                return load(*arguments)
        finally:
            safely(lambda: keep(sampler.stop()))

    return loading


def _start(end: int) -> Sampler | None:
    with contextlib.suppress(RuntimeError):  # the job may have all the threads that it can
        return Sampler(end)
    return None


@contextlib.contextmanager
def finding_first_draw(found: Callable[[str], object]) -> Iterator[None]:
    """Follows the user's lines until one has drawn from a global generator."""
    marks, last = global_marks(), [""]

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if event == "call":
            return None if is_library(frame.f_code.co_filename) else trace
        if last[0] and global_marks() != marks:
            sys.settrace(None)
            found(last.pop())
            last.append("")
        elif sys.gettrace() is trace:
            caller = frame.f_back if event == "return" else frame
            while caller is not None and is_library(caller.f_code.co_filename):
                caller = caller.f_back
            if caller is not None:
                last[0] = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
        return trace

    is_free = sys.gettrace() is None  # or a debugger is at work
    try:
        if is_free:
            sys.settrace(trace)
        yield
    finally:
        if is_free and sys.gettrace() is trace:
            sys.settrace(None)
