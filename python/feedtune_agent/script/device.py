"""Keeps the clock on real work where a step returns before the device has done it."""

from __future__ import annotations

import contextlib
import sys
import time
from collections import deque
from typing import Callable

from ..measure.gpu import devices_in_use

# The loop may be this much work ahead of the device, and one step in any case.
LEAD_SECONDS = 0.01
MOST_STEPS_AHEAD = 64

Wait = Callable[[], object]


class DeviceFence:
    """Waits only for steps that lie well behind, so that the device always has work queued.

    Waiting for the latest step would take away the overlap of loading and computing that the
    real job has.
    """

    def __init__(self) -> None:
        self._behind: deque[list[Wait]] = deque()
        self._pace, self._last_call = LEAD_SECONDS, time.perf_counter()

    def catch_up(self) -> None:
        marks = [*_cuda_marks(), *_jax_marks()]
        if not marks:
            return
        self._behind.append(marks)
        if len(self._behind) > min(MOST_STEPS_AHEAD, max(1, LEAD_SECONDS // self._pace)):
            for wait in self._behind.popleft():
                wait()
            now = time.perf_counter()
            self._pace += 0.1 * (min(now - self._last_call, 10 * LEAD_SECONDS) - self._pace)
        self._last_call = time.perf_counter()

    def drain(self) -> None:
        self._behind.clear()
        for device in devices_in_use():
            sys.modules["torch.cuda"].synchronize(device)
        for wait in _jax_marks():
            wait()


def _cuda_marks() -> list[Wait]:
    cuda = sys.modules.get("torch.cuda")
    return [cuda.current_stream(d).record_event().synchronize for d in devices_in_use() if cuda]


def _jax_marks() -> list[Wait]:
    """The smallest result that is still being computed, such as the loss, costs least to keep."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is None or not bridge.backends_are_initialized():
        return []
    with contextlib.suppress(RuntimeError, ValueError):  # there is none, or it was just donated
        pending = (a for a in sys.modules["jax"].live_arrays() if not a.is_ready())
        smallest = min(pending, key=lambda array: array.size)

        def wait() -> None:
            with contextlib.suppress(RuntimeError):
                smallest.block_until_ready()

        return [wait]
    return []
