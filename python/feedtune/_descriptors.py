"""Keeps a probe's fork from sharing the files and connections that its caller uses."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import stat

from feedtune_agent.apply.isolation import open_descriptors


class Descriptors:
    def note(self) -> None:
        """Call it before the fork, after which the caller moves its files on."""
        found = {fd: status for fd, status in open_descriptors().items() if fd > 2}
        self._sockets = [fd for fd, status in found.items() if stat.S_ISSOCK(status.st_mode)]
        self._positions: dict[int, tuple[int, int]] = {}
        for fd in (fd for fd, status in found.items() if stat.S_ISREG(status.st_mode)):
            flags = fcntl.fcntl(fd, fcntl.F_GETFL)
            if flags & os.O_ACCMODE != os.O_WRONLY and not flags & (os.O_APPEND | os.O_PATH):
                with contextlib.suppress(OSError):  # some of the kernel's files have no position
                    self._positions[fd] = flags & os.O_ACCMODE, os.lseek(fd, 0, os.SEEK_CUR)

    def separate(self, keep: int) -> None:
        """Gives the fork its own position in each file. To it, each connection has been dropped."""
        still_open = open_descriptors()
        for fd in self._positions.keys() & still_open:
            access, position = self._positions[fd]
            own = os.open(f"/proc/self/fd/{fd}", access)
            os.lseek(own, position, os.SEEK_SET)
            _replace([fd], own)
        dropped, peer = socket.socketpair()
        peer.close()
        _replace([fd for fd in self._sockets if fd != keep], dropped.detach())


def _replace(descriptors: list[int], other: int) -> None:
    for fd in descriptors:
        os.dup2(other, fd)
    if other not in descriptors:
        os.close(other)
