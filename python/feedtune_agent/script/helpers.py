"""Starts the processes that serve all the ranks of a node, and checks whose they are."""

from __future__ import annotations

import errno
import os
import socket
import struct
import subprocess
from collections.abc import Sequence
from typing import Any


def start(
    command: Sequence[str],
    stdin: int = subprocess.DEVNULL,
    stderr: int = subprocess.DEVNULL,
    **options: Any,
) -> None:
    """The shell ends at once, so the process is no child of the job and gets none of its signals.

    It has `stdin` as its descriptor 3, and `stderr` as 4.
    """
    subprocess.run(
        ["/bin/sh", "-c", 'exec 3<&0 4>&2 2>/dev/null; "$@" &', "sh", *command],
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        start_new_session=True,
        check=False,
        **options,
    )


def start_once(address: str, command: Sequence[str], stderr: int = subprocess.DEVNULL) -> None:
    """Starts a server with a socket that listens there, unless another rank has."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        try:
            listener.bind(address)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return
            raise
        listener.listen(1024)
        start(command, listener.fileno(), stderr)


def peer_of(link: socket.socket) -> int:
    """Returns the process that has listened. Anyone can take an abstract address."""
    pid, user, _ = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        raise PermissionError(errno.EACCES, "another user holds its address")
    return int(pid)
