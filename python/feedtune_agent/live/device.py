"""Tells how much of the loop's wait for a batch a GPU has spent on earlier steps."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

from ..measure.gpu import devices_in_use

MOST_PENDING = 256


class DeviceWatch:
    """It marks the stream before and after each wait, and never waits for a mark.

    The device reaches the second mark right after the first, unless it has run out of work.
    """

    def __init__(self) -> None:
        self._before: Any = None
        self._pending: deque[tuple[Any, Any, float]] = deque(maxlen=MOST_PENDING)

    def asked(self) -> None:
        self._before = _mark()

    def delivered(self, wait: float) -> None:
        if self._before is not None and (after := _mark()) is not None:
            self._pending.append((self._before, after, wait))
        self._before = None

    def take_hidden(self) -> float:
        """Returns the seconds of the waits that the device has got past since the last call."""
        hidden = 0.0
        while self._pending and self._pending[0][1].query():
            before, after, wait = self._pending.popleft()
            hidden += max(0, wait - before.elapsed_time(after) / 1000)
        return hidden


def _mark() -> Any:
    for device in devices_in_use()[:1]:
        cuda = sys.modules["torch.cuda"]
        if not cuda.is_current_stream_capturing():
            return cuda.current_stream(device).record_event(cuda.Event(enable_timing=True))
    return None
