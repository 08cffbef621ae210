"""Parts a fork from the job's pipes, connections, file positions, locks and shared memory."""

from __future__ import annotations

import ctypes
import fcntl
import gc
import mmap
import os
import resource
import socket
import stat
import sys
from collections.abc import Collection, Iterable
from typing import Any

from . import native, pages
from .native import Span, libc
from .pages import PAGE

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
# Reading one of these devices takes nothing from anyone.
HARMLESS_DEVICES = frozenset(os.makedev(1, minor) for minor in (3, 5, 8, 9))


def open_descriptors() -> dict[int, os.stat_result]:
    listing = os.open("/dev/fd", os.O_RDONLY)
    try:
        numbers = set(map(int, os.listdir(listing)))
        is_open = (fd for fd in numbers - {listing} if libc.fcntl(fd, fcntl.F_GETFD) != -1)
        return {fd: os.fstat(fd) for fd in is_open}
    finally:
        os.close(listing)


def _is_harmless(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev in HARMLESS_DEVICES


class Inherited:
    """The job's descriptors in a fork. Each is replaced, so that the fork holds none of them."""

    def __init__(self, keep: Collection[socket.socket], file_objects: Iterable[Any]) -> None:
        """The sockets in `keep` are feedtune's, and get numbers above the job's."""
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        found = open_descriptors()
        self.first_own = max(found) + 1
        self.sockets = [self._moved(kept) for kept in keep]
        self.connections = {fd for fd, status in found.items() if stat.S_ISSOCK(status.st_mode)}
        self.devices = {fd for fd, status in found.items() if fd > 2 and _is_harmless(status)}
        copies = {fd: self._reopened(fd, status) for fd, status in found.items() if fd > 2}
        # The regular files and folders that the fork can read.
        self.readable = {fd for fd, copy in copies.items() if copy is not None}
        self.file_objects = [file for file in file_objects if not file.closed]
        dropped, peer = socket.socketpair()
        peer.close()
        null = os.open(os.devnull, os.O_RDWR)
        sources = [
            fcntl.fcntl(fd, fcntl.F_DUPFD, self.first_own) for fd in (dropped.detach(), null)
        ]
        for fd in set(range(self.first_own)) - self.devices:
            os.dup2(copies.get(fd) or sources[fd not in self.connections], fd)
        for fd in (*sources, *filter(None, copies.values())):
            os.close(fd)
        self.flush()  # what the job has buffered is for the job to write

    def _moved(self, kept: socket.socket) -> socket.socket:
        moved = socket.socket(fileno=fcntl.fcntl(kept, fcntl.F_DUPFD, self.first_own))
        moved.setblocking(True)
        return moved

    def _reopened(self, fd: int, status: os.stat_result) -> int | None:
        """A file that cannot be opened again is treated as a pipe is: using it fails the batch."""
        is_file = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        if not is_file or fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY:
            return None
        opened = libc.open(b"/proc/self/fd/%d" % fd, os.O_RDONLY)
        if opened == -1:
            return None
        copy: int = fcntl.fcntl(opened, fcntl.F_DUPFD, self.first_own)
        os.close(opened)
        return copy

    def separate(self) -> None:
        """Gives a further fork positions of its own."""
        for fd in self.readable:
            own = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
            os.dup2(own, fd)
            os.close(own)

    def flush(self) -> None:
        for file in self.file_objects:
            if file.writable():
                file.flush()


def freeze_shared_memory(watched: Iterable[Span]) -> None:
    """The `watched` blocks become private copies. A write to any other shared memory faults."""
    for mapping in pages.mapped_files():
        if mapping.is_shared and mapping.is_writable:
            native.checked(
                libc.mprotect(mapping.start, mapping.end - mapping.start, mmap.PROT_READ)
            )
    for address, size in watched:
        start = address // PAGE * PAGE
        content = bytes(native.view(start, -(-(address + size) // PAGE) * PAGE - start))
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | native.MAP_FIXED
        native.checked(
            libc.mmap(start, len(content), mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
        )
        ctypes.memmove(start, content, len(content))


def prepare_process() -> None:
    gc.freeze()  # the finalizers of the job's garbage are the job's to run
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Otherwise malloc opens files while it holds its lock, for which the guard would then wait.
    if hasattr(libc, "mallopt"):
        libc.mallopt(M_ARENA_MAX, 8)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 128 << 20)
    # If memory runs out, the kernel should end this process rather than the job.
    score = libc.open(b"/proc/self/oom_score_adj", os.O_WRONLY)
    if score != -1:
        libc.write(score, b"1000", 4)
        os.close(score)
