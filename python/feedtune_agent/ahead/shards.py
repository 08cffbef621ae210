"""Learns which shards a stream reads next.

As the stream opens a slow shard, the process forks. The fork finds each shard empty, and so goes
from one to the next without decoding anything.
"""

from __future__ import annotations

import contextlib
import gzip
import os
import socket
import time
from typing import Any, Callable

from ..apply import draws, forecast, forking, native
from ..failsafe import Closing, safely
from . import readers, timing
from .copies import Copies, Tally
from .link import Findings, Link, Ticket, link_to
from .opening import Source

EMPTY_TAR = bytes(10240)
# A stream may open a few fast files, such as an index, before its first shard.
MOST_TIMED = 3
RETRY_SECONDS = 0.02


class Shards(Source, Closing):
    """It serves one pass in one loading process."""

    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket._replace(pass_id=hash((ticket.pass_id, os.getpid())))
        self._findings: Findings | None = ticket.findings
        self._link: Link | None = None
        self._position = self._timed = self._pid = 0
        self._is_ahead = False
        self.owner = os.getpid()

    def _close(self) -> None:
        if self._link is not None:
            self._link.close()
        if self._pid:
            forking.end(self._pid)

    def load(
        self, load: Callable[[Any, Any], Any], fetcher: Any, indices: Any, tally: Tally
    ) -> Any:
        self._tally = tally
        try:
            with readers.reading_from(self):
                batch = load(fetcher, indices)
                while self._is_ahead:
                    load(fetcher, indices)
                return batch
        finally:
            if self._is_ahead:
                os._exit(0)

    def begin(self) -> None:
        """The main process starts the fetcher once it has heard of the findings."""
        if self._findings is not None and self._link is None:
            with contextlib.suppress(ConnectionError, PermissionError, socket.timeout):
                link = Link(self._ticket.address)
                link.begin(self._ticket, self._findings, self._position, is_stream=True)
                self._link = link

    def open(self, path: bytes) -> int | None:
        if self._is_ahead:
            return self._announce(path)
        if self._findings is None and self._timed < MOST_TIMED:
            self._timed += 1
            self._findings = self._tally.findings = timing.findings_of(path)
        if self._findings is None:
            return None
        position, self._position = self._position, self._position + 1
        if not position and self._fork():
            return _empty(path)
        if self._link is None:
            return None
        copies = Copies(self._ticket._replace(since=time.monotonic_ns()), self._tally)
        self._link.advance(self._ticket.pass_id, self._position, position)
        link_to(self._ticket.address).want(self._ticket.pass_id, position, [path])
        return copies.open(path)

    def _fork(self) -> bool:
        """Returns True in the fork."""
        if forking.obstacle():
            return False
        states = draws.global_states()
        self._pid = forking.split()
        if self._pid:
            return False
        try:
            self._is_ahead = True
            forking.end_with_parent()
            forecast.isolate([], states, lambda _: os._exit(0), is_discarded=True)
        except BaseException:
            os._exit(1)
        return True

    def _announce(self, path: bytes) -> int:
        while True:
            try:
                link = link_to(self._ticket.address)
                link.await_window(self._ticket.pass_id, self._position)
                link.want(self._ticket.pass_id, self._position, [path])
                self._position += 1
                return _empty(path)
            except OSError:  # the pass has yet to begin
                time.sleep(RETRY_SECONDS)


def _empty(path: bytes) -> int:
    fd = native.memory_file()
    if path.endswith((b".tar", b".tar.gz", b".tgz")):
        os.pwrite(fd, gzip.compress(EMPTY_TAR) if path.endswith(b"gz") else EMPTY_TAR, 0)
    return fd


def _shards_for(fetcher: Any, ticket: Ticket | None) -> Shards | None:
    """A fetcher lasts for one pass."""
    found: Shards | None = getattr(fetcher, "_feedtune_shards", None)
    if found is None and ticket is not None:
        found = fetcher._feedtune_shards = Shards(ticket)
    if found is not None:
        found.begin()
    return found


def with_shards(
    load: Callable[[Any, Any], Any], ticket: Ticket | None, tally: Tally
) -> Callable[[Any, Any], Any]:
    """Returns a function that loads a stream's batch as `load` does."""

    def loading(fetcher: Any, indices: Any) -> Any:
        shards = safely(_shards_for, fetcher, ticket)
        return shards.load(load, fetcher, indices, tally) if shards else load(fetcher, indices)

    return loading
