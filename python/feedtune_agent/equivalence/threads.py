"""Loads samples as `fetch_threads` would at its worst, with other fetches between their steps."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, Callable

from ..generators import GlobalGenerators
from ..source import is_library
from .readings import Fields, Reader, fields_of

MOST_INTERRUPTIONS, MOST_SECONDS = 24, 1
# After these calls, a handle that threads share waits for the next one.
HALF_DONE = ("seek", "lseek", "send", "sendall", "execute")


def read(reader: Reader, indices: Sequence[Any], threads: int, is_random: bool) -> list[Fields]:
    """Threads take the global generators' draws in any order, so only other samples can race."""
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(threads) as pool:
        began = time.monotonic()
        raced = list(map(reader.digests_of, pool.map(reader.fetch, indices)))
        patience = 0.02 + 3 * (time.monotonic() - began) / -(-len(indices) // threads)
    interrupted, end = [], time.monotonic() + MOST_SECONDS
    # Each sample's rival is the next, since a race between two that are alike leaves no trace.
    for place, (index, rival) in enumerate(zip(indices, [*indices[1:], indices[0]])):
        with Interrupter(functools.partial(reader.fetch, rival), patience):
            interrupted.append(reader.load(index, place))
        if time.monotonic() > end:
            break
    return [fields_of(interrupted), *[fields_of(raced)] * (not is_random)]


class Interrupter:
    """Calls `rival` in another thread, before each line of the user's and after HALF_DONE calls."""

    def __init__(self, rival: Callable[[], Any], patience: float) -> None:
        self._rival, self._patience = rival, patience
        self._places: set[tuple[Any, int]] = set()

    def __enter__(self) -> None:
        sys.settrace(self._on_line)
        sys.setprofile(self._on_call)

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)
        sys.settrace(None)

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if is_library(frame.f_code.co_filename):
            return None
        if event == "line":
            self._let_rival_in(frame)
        return self._on_line

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_return" and getattr(function, "__name__", "") in HALF_DONE:
            self._let_rival_in(frame)

    def _let_rival_in(self, frame: FrameType) -> None:
        place = frame.f_code, frame.f_lasti
        if place in self._places or len(self._places) == MOST_INTERRUPTIONS:
            return
        self._places.add(place)
        is_late = threading.Event()

        def end_if_late(*_: Any) -> Any:
            if is_late.is_set():  # it has waited for a lock, and would now take our draws
                raise SystemExit
            return end_if_late

        def run() -> None:
            sys.settrace(end_if_late)
            with contextlib.suppress(BaseException):
                self._rival()

        generators = GlobalGenerators()
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(self._patience)
        is_late.set()
        generators.restore()
