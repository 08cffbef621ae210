"""Talks to the node's fetcher. Any method may raise OSError."""

from __future__ import annotations

import array
import json
import os
import socket
import struct
import threading
import weakref
from typing import NamedTuple

from ..apply import native, seccomp
from ..script import helpers

BEGIN, WANT, ADVANCE, AWAIT, OPEN = range(5)
REQUEST, REPLY = struct.Struct("4q"), struct.Struct("qqQQqqqQ")
# A packet takes this many paths of the longest kind.
MOST_PATHS, LONGEST_PATH = 15, 4096
# After this long without a copy, the job opens the source itself.
PATIENCE_SECONDS = 60


class Findings(NamedTuple):
    """What a few samples have shown about a loader's files."""

    # The slow file systems, a folder on them, and what opening a file there takes.
    devices: tuple[int, ...]
    folder: str
    seconds: float
    # How many files a sample opens up to its last slow one, and whether it reads most of those.
    files: int = 1
    reads_whole: bool = True


class Ticket(NamedTuple):
    """With it, the process that loads a batch can open the copies of its files."""

    address: str
    pass_id: int
    most_depth: int
    # Whether the pass must do without the copies of earlier ones.
    forgets: bool
    # A stream's loading process finds these itself, unless an earlier pass has.
    findings: Findings | None = None
    # When the job asked for the batch, by `time.monotonic_ns`. No older check of a file counts.
    since: int = 0


class Copy(NamedTuple):
    fd: int
    # The source's inode, mode, size, two times and device.
    identity: tuple[int, ...]
    depth: int
    is_new: bool


class Link:
    def __init__(self, address: str) -> None:
        """It works in a guarded fork too, to which the fetcher is no outside effect."""
        kind = socket.SOCK_SEQPACKET | socket.SOCK_CLOEXEC
        fd = native.checked(max(-1, seccomp.call("socket", socket.AF_UNIX, kind, 0)))
        self._socket = socket.socket(fileno=fd)
        self.close = weakref.finalize(self, self._socket.close)
        self._socket.settimeout(PATIENCE_SECONDS)
        self._socket.connect(address)
        helpers.peer_of(self._socket)
        _links.add(self)

    def _send(self, op: int, pass_id: int, a: int, b: int = 0, text: bytes = b"") -> None:
        self._socket.send(REQUEST.pack(op, pass_id, a, b) + text, socket.MSG_NOSIGNAL)

    def _ask(self, op: int, pass_id: int, a: int, text: bytes = b"") -> tuple[tuple[int, ...], int]:
        """Returns the reply, with the descriptor in it or -1."""
        try:
            self._send(op, pass_id, a, 0, text)
            space, flags = socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC
            reply, rights, _, _ = self._socket.recvmsg(REPLY.size, space, flags)
        except BaseException:  # the next request would get this one's reply
            self.close()
            raise
        if not reply:
            raise ConnectionResetError(104, os.strerror(104))
        return REPLY.unpack(reply), array.array("i", rights[0][2])[0] if rights else -1

    def begin(self, ticket: Ticket, findings: Findings, asked: int, is_stream: bool) -> None:
        """The pass lasts as long as this link, which from then on never waits."""
        about = {"is_stream": is_stream, **findings._asdict(), **ticket._asdict(), "findings": None}
        self._send(BEGIN, ticket.pass_id, asked, 0, json.dumps(about).encode())
        self._ask(AWAIT, ticket.pass_id, -1)  # from here on the other links find the pass
        self._socket.setblocking(False)

    def want(self, pass_id: int, position: int, paths: list[bytes]) -> None:
        for first in range(0, len(paths), MOST_PATHS):
            self._send(WANT, pass_id, position, 0, b"\0".join(paths[first : first + MOST_PATHS]))

    def advance(self, pass_id: int, asked: int, delivered: int) -> None:
        self._send(ADVANCE, pass_id, asked, delivered)

    def await_window(self, pass_id: int, position: int) -> tuple[int, int]:
        """Returns the batches that the job has got, and the files that it has opened unforeseen."""
        self._socket.settimeout(None)
        (delivered, surprises, *_), _ = self._ask(AWAIT, pass_id, position)
        return delivered, surprises

    def open(self, pass_id: int, path: bytes, since: int) -> Copy | None:
        (depth, is_new, *identity), fd = self._ask(OPEN, pass_id, since, path)
        return Copy(fd, tuple(identity), depth, bool(is_new)) if fd >= 0 else None


_links: weakref.WeakSet[Link] = weakref.WeakSet()
_local = threading.local()


def link_to(address: str) -> Link:
    """Returns this thread's."""
    found: Link | None = vars(_local).get(address)
    if found is None or not found.close.alive:
        found = vars(_local)[address] = Link(address)
    return found


def _close_all() -> None:
    for link in list(_links):
        link.close()


os.register_at_fork(after_in_child=_close_all)
