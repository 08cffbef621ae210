"""Keeps a fork in the middle of a job from sharing the files and connections that the job uses."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import os
import socket
import stat
from collections.abc import Callable, Collection, Iterator

# A descriptor and its file's inode, since the number alone is soon used again.
OpenFile = tuple[int, int]
_in_each_fork: list[Callable[[], None]] = []


def open_files() -> dict[OpenFile, os.stat_result]:
    found = {}
    for fd in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            status = os.fstat(fd)
            found[fd, status.st_ino] = status
    return found


class Descriptors:
    """Those that are open now. Make it before the fork, after which the job moves them on."""

    def __init__(self, shared: Collection[OpenFile] = ()) -> None:
        """The `shared` files are left as they are."""
        self._positions: dict[int, int] = {}
        self._sockets: list[int] = []
        self._outputs = [0, 1, 2]
        for (fd, inode), status in open_files().items():
            with contextlib.suppress(OSError):
                if fd > 2:
                    self._sort(fd, status.st_mode, (fd, inode) in shared)

    def _sort(self, fd: int, mode: int, is_shared: bool) -> None:
        flags = fcntl.fcntl(fd, fcntl.F_GETFL)
        if stat.S_ISSOCK(mode):
            self._sockets.append(fd)
        elif stat.S_ISFIFO(mode) or flags & os.O_ACCMODE == os.O_WRONLY or flags & os.O_APPEND:
            self._outputs.append(fd)
        elif stat.S_ISREG(mode) and not is_shared:
            self._positions[fd] = os.lseek(fd, 0, os.SEEK_CUR)

    def separate(self, keep: int = -1) -> None:
        """Gives the fork its own position in each file. To it, each connection has been dropped."""
        for fd, position in self._positions.items():
            with contextlib.suppress(OSError):
                own = os.open(f"/proc/self/fd/{fd}", fcntl.fcntl(fd, fcntl.F_GETFL))
                os.lseek(own, position, os.SEEK_SET)
                _replace([fd], own)
        dropped, peer = socket.socketpair()
        peer.close()
        _replace([fd for fd in self._sockets if fd != keep], dropped.detach())

    def silence(self) -> None:
        """The fork's writes to the job's logs and pipes go nowhere."""
        _replace(self._outputs, os.open(os.devnull, os.O_RDWR))

    @contextlib.contextmanager
    def separated_in_forks(self) -> Iterator[None]:
        _in_each_fork.append(self.separate)
        try:
            yield
        finally:
            _in_each_fork.remove(self.separate)


def _replace(descriptors: list[int], other: int) -> None:
    for fd in descriptors:
        os.dup2(other, fd)
    if other not in descriptors:
        os.close(other)


def _after_fork() -> None:
    while _in_each_fork:
        gc.freeze()  # in mid-job there is garbage, whose finalizers are the job's to run
        _in_each_fork.pop()()


os.register_at_fork(after_in_child=_after_fork)
