"""Starts a DataLoader's workers a few at a time. PyTorch would hold the loop up for them all."""

from __future__ import annotations

import time
from collections import deque
from typing import Any, Callable


class LateProcess:
    """What PyTorch takes for a worker that has started."""

    def __init__(self, process: Any) -> None:
        process.daemon = True
        self.process = process

    def __getattr__(self, name: str) -> Any:
        return getattr(self.process, name)

    @property
    def pid(self) -> int:
        return self.process.pid or 0  # PyTorch's watch on its children passes over that

    def start(self) -> None:
        pass

    def join(self, timeout: float | None = None) -> None:
        if self.pid:
            self.process.join(timeout)


class StaggeredContext:
    """Stands in for a multiprocessing context."""

    def __init__(self, context: Any, prepare: Callable[[int], None] | None) -> None:
        self._context = context
        self.unstarted: deque[Any] = deque()
        self._unready = 0
        self._ready = context.Semaphore(0)
        self.worker_init_fn = Announcing(prepare, self._ready)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def Process(self, **options: Any) -> LateProcess:
        self.unstarted.append(self._context.Process(**options))
        self._unready += 1
        return LateProcess(self.unstarted[-1])

    def start_until(self, end: float) -> None:
        """Starts at least one."""
        self.unstarted.popleft().start()
        while self.unstarted and time.monotonic() < end:
            self.unstarted.popleft().start()

    def are_ready_by(self, end: float) -> bool:
        while self._unready and self._ready.acquire(timeout=max(0, end - time.monotonic())):
            self._unready -= 1
        return not self._unready


class Announcing:
    """A worker_init_fn that counts the workers which are ready."""

    def __init__(self, prepare: Callable[[int], None] | None, ready: Any) -> None:
        self._prepare, self._ready = prepare, ready

    def __call__(self, worker: int) -> None:
        try:
            if self._prepare is not None:
                self._prepare(worker)
        finally:
            self._ready.release()
