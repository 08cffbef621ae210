"""The agent's link to feedtune. It carries JSON lines, apart from whatever user code prints."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import signal
import socket
import threading
import time
from collections import deque
from typing import Any, Callable

from .protocol import Batches, BatchRow, Command, Event

COMMAND_FD = 3
EVENT_FD = 4
FLUSH_MILLISECONDS = 25
# Each flush takes the interpreter from the loader, which a fast one would feel.
FAST_BATCHES_PER_MILLISECOND, FAST_FLUSH_MILLISECONDS = 0.5, 125
MAX_BATCHES_PER_LINE = 4096
JANITOR_SECONDS = 4


def connect(folder: str, name: str) -> socket.socket:
    path = os.path.join(folder, name)
    if len(path) > 100:  # too long for a socket's address
        path = f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/{name}"
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(True)
    if connection.connect_ex(path) != 0:
        os.killpg(0, signal.SIGKILL)  # feedtune is gone, and this job is only a probe
    return connection


class Channel:
    """A thread does the reading and the bulk writing, so that the timed loop does neither."""

    def __init__(self, command_fd: int = COMMAND_FD, event_fd: int = EVENT_FD) -> None:
        self.batches: deque[BatchRow] = deque()
        # These run on the channel's thread. A command without a handler waits for `receive`.
        self.handlers: dict[str, Callable[[Any], None]] = {}
        self.on_tick: Callable[[], None] = lambda: None
        self.on_orphaned: Callable[[], None] = lambda: None
        self._command_fd, self._event_fd = command_fd, event_fd
        self._commands: queue.SimpleQueue[Command] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._open = True
        for fd in (command_fd, event_fd):
            os.set_inheritable(fd, False)
        os.register_at_fork(after_in_child=self._close_in_child)
        threading.Thread(target=self._pump, name="feedtune", daemon=True).start()

    @classmethod
    def connect(cls, folder: str) -> Channel:
        """For a script, whose launcher passes no file descriptors on."""
        connection = connect(folder, "socket")
        return cls(os.dup(connection.fileno()), connection.detach())

    def receive(self) -> Command:
        return self._commands.get()

    def send(self, event: Event) -> None:
        """Sends one event, after the batches that came before it."""
        self.flush()
        with self._lock:
            self._write(event)

    def flush(self) -> None:
        with self._lock:
            while self.batches:
                count = min(len(self.batches), MAX_BATCHES_PER_LINE)
                rows = [self.batches.popleft() for _ in range(count)]
                self._write(Batches(event="batches", rows=rows))

    def _write(self, message: Event) -> None:
        data = (json.dumps(message, separators=(",", ":")) + "\n").encode()
        while data:
            data = data[os.write(self._event_fd, data) :]

    def _pump(self) -> None:
        with contextlib.suppress(OSError):
            poll, pending, pause = select.poll(), b"", FLUSH_MILLISECONDS
            poll.register(self._command_fd, select.POLLIN)
            while True:
                if poll.poll(pause):
                    data = os.read(self._command_fd, 65536)
                    if not data:
                        break
                    *lines, pending = (pending + data).split(b"\n")
                    for line in lines:
                        self.dispatch(json.loads(line))
                fast = len(self.batches) > FAST_BATCHES_PER_MILLISECOND * pause
                pause = FAST_FLUSH_MILLISECONDS if fast else FLUSH_MILLISECONDS
                self.flush()
                self.on_tick()
        # feedtune is gone, even if by kill -9. Its janitor ends this group, unless it is gone too.
        with contextlib.suppress(OSError):
            self.on_orphaned()
        time.sleep(JANITOR_SECONDS)
        os.killpg(0, signal.SIGKILL)

    def dispatch(self, command: Command) -> None:
        self.handlers.get(command["op"], self._commands.put)(command)

    def _close_in_child(self) -> None:
        if self._open:  # in a grandchild these numbers belong to other files
            self._open = False
            os.close(self._command_fd)
            os.close(self._event_fd)
