"""Predicts the sampler's coming batches. A guarded fork runs its copy of the sampler ahead."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from typing import Any

from ..failsafe import Closing
from . import draws, forking, isolation, torch_state, transport, wire
from .guard import Guard

# The fork runs ahead until this many bytes wait in its socket.
QUEUE_BYTES = 32 << 10


class Forecast(Closing):
    def __init__(self, batches: Iterator[Any], position: int) -> None:
        """`position` is that of the sampler's next batch."""
        self.batches: dict[int, bytes] = {}
        # It says why the fork has ended early, if it has.
        self.failure = ""
        self._next, self._has_ended = position, False
        self._link, theirs = forking.socket_pair()
        states = draws.global_states()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, QUEUE_BYTES)
            self._pid = forking.fork(lambda: _predict(batches, states, theirs))
        self.owner = os.getpid()

    def _close(self) -> None:
        self._link.close()
        forking.end(self._pid)

    def read_until(self, position: int, seconds: float) -> None:
        end = time.monotonic() + seconds
        while self._next <= position and not self._has_ended:
            try:
                received = wire.receive(self._link, waits=False)
            except EOFError:
                self._has_ended = True
                return
            if received is None:
                if time.monotonic() >= end or not wire.wait([self._link], end - time.monotonic()):
                    return
            elif isinstance(received.message, str):
                self.failure = received.message
            else:
                self.batches[self._next], self._next = received.message, self._next + 1


def isolate(
    links: list[socket.socket], states: list[Any], fail: Any, is_discarded: bool = False
) -> list[socket.socket]:
    """Guards a fork, and gives it those `draws.global_states`. Returns the links' new sockets."""
    inherited = isolation.Inherited(links, [])
    isolation.prepare_process()
    isolation.freeze_shared_memory([])
    torch_state.set_threads(1)  # its pool of threads was not copied
    for generator, state in states:  # Python seeds its own anew in a fork
        generator.put(state)
    Guard(inherited, fail, is_discarded)
    return inherited.sockets


def _predict(batches: Iterator[Any], states: list[Any], link: socket.socket) -> None:
    def fail(reason: str) -> Any:
        wire.send(link, reason.replace("loading", "its sampler", 1))
        os._exit(0)

    (link,) = isolate([link], states, fail)
    # A `for` would call `iter`, which starts some samplers anew.
    while (indices := next(batches, link)) is not link:
        if not wire.send(link, transport.pack_indices(indices)):
            return
