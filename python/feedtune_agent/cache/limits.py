"""Keeps the cache within the memory and the disk that are spare.

The job may take memory at any time, so a small process of its own runs this file too.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
import time

from ..apply import headroom, native
from ..script import helpers
from ..source import OUR_FOLDER
from .store import BOUND, DISK, HELD, IS_OFF, MEMORY, MEMORY_BOUND, Handle, Store

TMPFS = 0x01021994
# The cache takes this share of what would be spare without it. It shrinks to that share again
# once it has the second.
SHARE, MOST_SHARE = 0.5, 0.6
# The watcher looks again before a job that takes this much a second could have used up the spare.
BYTES_A_SECOND, LEAST_SECONDS, MOST_SECONDS = 20e9, 0.02, 0.25


def file_system_of(path: str) -> int:
    """Returns statfs's number for its kind, or 0."""
    status = (ctypes.c_ulong * 32)()
    return 0 if native.libc.statfs(os.fsencode(path), status) else int(status[0])


def _spare(tier: int, fd: int) -> int:
    spare = []
    if tier == MEMORY or file_system_of(f"/proc/self/fd/{fd}") == TMPFS:
        spare.append(headroom.spare_memory())
    if tier == DISK:
        disk = os.fstatvfs(fd)
        spare.append(int(disk.f_frsize * (disk.f_bavail - headroom.SPARE_SHARE * disk.f_blocks)))
    return min(spare)


def enforce(store: Store) -> None:
    bound = 0 if store.word(IS_OFF) else store.word(BOUND)
    taken = [store.size_of(tier) + store.word(HELD + tier) for tier in range(len(store.tiers))]
    for tier, fd in enumerate(store.tiers):
        used = taken[tier]
        room = max(0, used + _spare(tier, fd))
        limit = max(0, min(bound - sum(taken) + used, int(SHARE * room)))
        if tier == MEMORY:
            limit = min(limit, store.word(MEMORY_BOUND))
        store.set_word(tier, limit)
        if used > MOST_SHARE * room or used > bound:
            kept = max(0, limit - store.word(HELD + tier))
            os.ftruncate(fd, min(kept, store.size_of(tier)))
        taken[tier] = max(limit, store.size_of(tier))


def start_watcher(handle: Handle) -> None:
    code = f"import sys; sys.path[:0] = sys.argv[1:2]; import {__name__} as m; m.watch(sys.argv[2])"
    python = sys.executable, "-I", "-S", "-B", "-c", code
    libraries = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
    helpers.start(
        [*python, os.path.dirname(OUR_FOLDER), json.dumps(handle)], cwd="/", env=libraries
    )


def watch(text: str) -> None:
    """It ends once the process of that handle has."""
    with contextlib.suppress(OSError):
        pid, files = json.loads(text)
        store, (index, inode) = Store(Handle(pid, files)), files[0]
        while os.stat(f"/proc/{pid}/fd/{index}").st_ino == inode:
            enforce(store)
            time.sleep(
                min(MOST_SECONDS, max(LEAST_SECONDS, headroom.spare_memory() / BYTES_A_SECOND))
            )
