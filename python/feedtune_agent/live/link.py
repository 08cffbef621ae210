"""Talks to the node's tuner, and never waits for it. Without one, the job just goes on."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import select
import socket
import subprocess
import weakref
from collections.abc import Iterator

from ..protocol import LiveCommand, LiveEvent, LiveHook
from ..script import helpers, nodes, saying

MOST_BYTES = 1 << 16
_links: weakref.WeakSet[Link] = weakref.WeakSet()


class Link:
    def __init__(self, hook: LiveHook) -> None:
        """The first rank of a node to get here starts the tuner, so that any launcher will do."""
        address = nodes.address_of(hook["job"], "tuner")
        # With it, the tuner has the last word even if a signal ends the job.
        stderr = saying.STDERR if saying.has_stderr() else subprocess.DEVNULL
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        helpers.start_once(address, hook["tuner"], stderr)
        self.socket.settimeout(1)
        while self.socket.connect_ex(address) == errno.ECONNREFUSED:  # it is about to listen
            helpers.start_once(address, hook["tuner"], stderr)
        helpers.peer_of(self.socket)
        self.socket.setblocking(False)
        self.is_open = True
        _links.add(self)

    def send(self, event: LiveEvent) -> None:
        with contextlib.suppress(OSError):  # if the tuner does not read, it misses a report
            self.socket.send(json.dumps(event).encode(), socket.MSG_NOSIGNAL)

    def commands(self, seconds: float = 0) -> Iterator[LiveCommand]:
        while self.is_open:
            try:
                if seconds:
                    waiting = select.poll()
                    waiting.register(self.socket, select.POLLIN)
                    waiting.poll(1000 * seconds)
                message = self.socket.recv(MOST_BYTES)
            except BlockingIOError:
                return
            except OSError:
                message = b""
            if message:
                yield json.loads(message)
            else:
                self.close()

    def close(self) -> None:
        self.is_open = False
        self.socket.close()


def _close_all() -> None:
    for link in list(_links):
        link.close()


os.register_at_fork(after_in_child=_close_all)
