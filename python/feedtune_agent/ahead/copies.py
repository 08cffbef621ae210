"""Opens the copies of one batch's files, in the process that loads it."""

from __future__ import annotations

import contextlib
import mmap
import os
import time
from dataclasses import dataclass
from typing import Any, Callable

from ..apply import forking, native, pages
from ..failsafe import safely
from . import readers
from .link import Copy, Findings, Ticket, link_to
from .opening import Source


@dataclass
class Tally:
    """What reading ahead has done for one batch."""

    # The files that came from a copy, the bytes of the new ones, and the wait for the fetcher.
    files: int = 0
    new_bytes: int = 0
    seconds: float = 0
    depth: int = 0
    # The main process works this out: how much longer the batch would have taken.
    saved: float = 0
    # These are set by the first batch of a stream that meets a slow file.
    findings: Findings | None = None


class Copies(Source):
    def __init__(
        self, ticket: Ticket, tally: Tally, note: Callable[[bytes, Copy], None] | None = None
    ) -> None:
        """`note` gets each copy, with its source's path."""
        self.ticket, self._tally, self._note = ticket, tally, note
        self._paths: set[bytes] = set()
        self._opened: dict[tuple[int, int], tuple[bytes, Copy]] = {}
        self._earlier: set[str] | None = None

    def _copy(self, path: bytes) -> Copy | None:
        ticket, tally, began = self.ticket, self._tally, time.perf_counter()
        link = link_to(ticket.address)
        if self._earlier is None and not forking.is_fork:
            self._earlier = set(os.listdir("/proc/self/fd"))
        copy = link.open(ticket.pass_id, path, ticket.since)
        tally.seconds += time.perf_counter() - began
        if copy is not None:
            self._paths.add(path)
            tally.files, tally.depth = len(self._paths), copy.depth
            tally.new_bytes += copy.identity[2] * copy.is_new
            if self._note is not None:
                self._note(path, copy)
        return copy

    def open(self, path: bytes) -> int | None:
        if (copy := self._copy(path)) is None:
            return None
        self._opened[_key_of(os.fstat(copy.fd))] = path, copy
        return copy.fd

    def identity_of(self, path: bytes) -> tuple[int, ...] | None:
        if (copy := self._copy(path)) is None:
            return None
        os.close(copy.fd)
        return copy.identity

    def original_of(self, status: os.stat_result) -> tuple[int, ...] | None:
        found = self._opened.get(_key_of(status))
        return found and found[1].identity

    def restore_sources(self) -> None:
        """The job would see a later change of a file that it keeps open, so it gets the source."""
        if not self._opened or self._earlier is None:
            return
        # One number among the earlier ones was that of the listing itself.
        numbers = {int(name) for name in set(os.listdir("/proc/self/fd")) - self._earlier}
        for fd in numbers | {copy.fd for _, copy in self._opened.values()}:
            with contextlib.suppress(OSError):
                if found := self._opened.get(_key_of(os.fstat(fd))):
                    _replace(fd, found[0], found[1].identity)


def _key_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _replace(fd: int, path: bytes, identity: tuple[int, ...]) -> None:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as source:
        if os.fstat(source.fileno()).st_ino != identity[0]:  # the job would have kept the old file
            return
        os.set_blocking(source.fileno(), True)
        inode = os.fstat(fd).st_ino
        for m in pages.mapped_files():
            if m.inode == inode and m.path.endswith(b" (deleted)") and not m.is_writable:
                place, flags = (m.start, m.end - m.start), mmap.MAP_SHARED | native.MAP_FIXED
                native.libc.mmap(*place, mmap.PROT_READ, flags, source.fileno(), m.offset)
        source.seek(os.lseek(fd, 0, os.SEEK_CUR))
        os.dup2(source.fileno(), fd, os.get_inheritable(fd))


def with_copies(load: Callable[..., Any], source: Copies) -> Callable[..., Any]:
    """Returns a function that loads a batch as `load` does."""

    def loading(*arguments: Any) -> Any:
        try:
            with readers.reading_from(source):
                return load(*arguments)
        finally:
            safely(source.restore_sources)

    return loading
