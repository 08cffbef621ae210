"""The agent's two pipes. They carry JSON lines, apart from whatever user code prints."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import signal
import threading
from collections import deque
from typing import Any, Callable

COMMAND_FD = 3
EVENT_FD = 4
FLUSH_SECONDS = 0.025
MAX_BATCHES_PER_LINE = 4096

Message = dict[str, Any]
# Nanoseconds to the batch's end, nanoseconds waited, samples, and 1 at a new epoch.
BatchEvent = tuple[int, int, int, int]


class Channel:
    """A thread does the reading and the bulk writing, so that the timed loop does neither."""

    def __init__(self) -> None:
        self.batches: deque[BatchEvent] = deque()
        self.stop_requested = False
        self.on_stop: Callable[[], None] | None = None
        self._commands: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._open = True
        for fd in (COMMAND_FD, EVENT_FD):
            os.set_inheritable(fd, False)
        os.register_at_fork(after_in_child=self._close_in_child)
        threading.Thread(target=self._pump, name="feedtune", daemon=True).start()

    def receive(self) -> Message:
        return self._commands.get()

    def send(self, event: str, **fields: Any) -> None:
        """Sends one event, after the batches that came before it."""
        self._flush()
        with self._lock:
            self._write({"event": event, **fields})

    def _flush(self) -> None:
        with self._lock:
            while self.batches:
                count = min(len(self.batches), MAX_BATCHES_PER_LINE)
                rows = [self.batches.popleft() for _ in range(count)]
                self._write({"event": "batches", "batches": rows})

    def _write(self, message: Message) -> None:
        data = (json.dumps(message, separators=(",", ":")) + "\n").encode()
        while data:
            data = data[os.write(EVENT_FD, data) :]

    def _pump(self) -> None:
        with contextlib.suppress(OSError):
            pending = b""
            while True:
                if select.select([COMMAND_FD], [], [], FLUSH_SECONDS)[0]:
                    data = os.read(COMMAND_FD, 65536)
                    if not data:
                        break
                    *lines, pending = (pending + data).split(b"\n")
                    for line in lines:
                        self._dispatch(json.loads(line))
                self._flush()
        # feedtune is gone, even if by kill -9, and nobody else will end the workers.
        os.killpg(0, signal.SIGKILL)

    def _dispatch(self, command: Message) -> None:
        self.stop_requested = command["op"] == "stop"
        on_stop = self.on_stop
        if not self.stop_requested:
            self._commands.put(command)
        elif on_stop is not None:
            on_stop()

    def _close_in_child(self) -> None:
        if self._open:  # in a grandchild these numbers belong to other files
            self._open = False
            os.close(COMMAND_FD)
            os.close(EVENT_FD)
