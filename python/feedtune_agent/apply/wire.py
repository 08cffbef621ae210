"""Messages between a process and its forks. Each is one packet, so none arrives half written.

A long message is a file in memory whose descriptor travels in the packet. It takes no room in
/dev/shm, and the receiver keeps no descriptor for it.
"""

from __future__ import annotations

import array
import errno
import mmap
import os
import pickle
import select
import socket
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import native
from .native import Span, libc
from .pages import PAGE

PACKET_BYTES = 2048
IS_INLINE, IS_IN_FILE = b"i", b"f"


class Received(NamedTuple):
    message: Any
    blocks: list[Any]


def send(
    link: socket.socket, message: Any, blocks: Sequence[Span] = (), waits: bool = True
) -> bool:
    """Returns False if the link is closed, or is full and `waits` is not set."""
    body = pickle.dumps((message, [size for _, size in blocks]), pickle.HIGHEST_PROTOCOL)
    flags = socket.MSG_NOSIGNAL | (0 if waits else socket.MSG_DONTWAIT)
    try:
        if not blocks and len(body) < PACKET_BYTES:
            link.send(IS_INLINE + body, flags)
            return True
        with open(native.memory_file(), "wb") as file:
            for content in (body, *(native.view(*span) for span in blocks)):
                file.seek(_whole_pages(file.tell()))
                file.write(content)
            file.flush()
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [file.fileno()])
            link.sendmsg([IS_IN_FILE + struct.pack("Q", len(body))], [rights], flags)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ETOOMANYREFS, errno.EPIPE, errno.ECONNRESET):
            return False
        raise
    return True


def receive(link: socket.socket, waits: bool = True) -> Received | None:
    """Returns None if nothing has come and `waits` is not set. Raises EOFError at the end."""
    flags = socket.MSG_CMSG_CLOEXEC | (0 if waits else socket.MSG_DONTWAIT)
    try:
        packet, rights, _, _ = link.recvmsg(PACKET_BYTES + 1, socket.CMSG_SPACE(4), flags)
    except BlockingIOError:
        return None
    except ConnectionResetError:
        raise EOFError from None
    if not packet:
        raise EOFError
    if packet.startswith(IS_INLINE):
        return Received(pickle.loads(packet[1:])[0], [])
    if not rights:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    with open(array.array("i", rights[0][2])[0], "rb") as file:
        (offset,) = struct.unpack("Q", packet[1:])
        file.seek(0)
        (message, sizes), blocks = pickle.loads(file.read(offset)), []
        for size in sizes:
            blocks.append(_mapped(file.fileno(), _whole_pages(offset), size))
            offset = _whole_pages(offset) + size
    return Received(message, blocks)


def wait(links: Iterable[Any], seconds: float | None) -> list[int]:
    """Returns the descriptors that can be read."""
    waiting = select.poll()
    for link in links:
        waiting.register(link, select.POLLIN)
    return [fd for fd, _ in waiting.poll(seconds and 1000 * max(0, seconds))]


def _whole_pages(size: int) -> int:
    return -(-size // PAGE) * PAGE


def _mapped(fd: int, offset: int, size: int) -> Any:
    """Given the file, Python's mmap would keep a descriptor while the job keeps the batch."""
    block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | native.MAP_FIXED
    native.checked(libc.mmap(native.span_of_buffer(block)[0], size, access, flags, fd, offset))
    return memoryview(block)
