"""Lets only some of the job's own workers load at a time. Their number itself stays the job's."""

from __future__ import annotations

import socket
import time

from .native import libc

# A worker waits for its slot at most this many times as long as a batch takes, so that workers
# which depend on each other cannot hang.
PATIENCE_FACTOR, POLLS_PER_BATCH = 20, 10


def take(name: str, batch_seconds: float) -> socket.socket:
    """The slot is free again once the socket is closed, or its process has ended."""
    slot = socket.socket(socket.AF_UNIX)
    address = socket.AF_UNIX.to_bytes(2, "little") + f"\0feedtune-{name}".encode()
    for _ in range(PATIENCE_FACTOR * POLLS_PER_BATCH):
        if libc.bind(slot.fileno(), address, len(address)) == 0:
            break
        time.sleep(batch_seconds / POLLS_PER_BATCH)
    return slot
