"""Lets a stop end an idle wait for a batch, which would otherwise cost a round of the workers."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Callable

from ..loaders import torch_workers

WAKE_SIGNAL = signal.SIGURG  # ignored by default, so a late one harms nobody


class Woken(BaseException):
    """Ends the wait for a batch that is no longer wanted."""


class Waker:
    def __init__(self, is_stopped: Callable[[], bool]) -> None:
        self._is_stopped = is_stopped
        self._main_thread = threading.get_ident()

    def wake(self) -> None:
        signal.pthread_kill(self._main_thread, WAKE_SIGNAL)

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        signal.signal(WAKE_SIGNAL, self._woken)
        try:
            yield
        finally:
            signal.signal(WAKE_SIGNAL, signal.SIG_DFL)

    def _woken(self, number: int, frame: FrameType | None) -> None:
        if frame is not None and self._is_stopped() and torch_workers.is_awaiting_batch(frame):
            signal.signal(WAKE_SIGNAL, signal.SIG_DFL)
            raise Woken
