"""Makes or joins the node's cache, and keeps it within the memory and the disk that are spare."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import socket
import struct
import tempfile
import time
from pathlib import Path

from ..apply import headroom, native
from ..protocol import CacheOptions
from ..script import nodes
from .store import DISK, IS_OFF, MEMORY, Handle, Store, store_of

# statfs's numbers for ext4, XFS, Btrfs, ZFS, F2FS and overlayfs, and for a folder in memory.
LOCAL_DISKS = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x794C7630)
TMPFS = 0x01021994
FOLDER_VARIABLES, FOLDERS = ("SLURM_TMPDIR", "TMPDIR"), ("/tmp", "/var/tmp")
# The cache takes this share of what would be spare without it. It shrinks to that share again
# once it has the second.
SHARE, MOST_SHARE = 0.5, 0.6
CHECK_SECONDS = 0.1
# A file in memory with this name tells the other ranks where a process has the cache's files.
NOTICE = "feedtune-cache"


def _kind_of(path: str) -> int:
    status = (ctypes.c_ulong * 32)()
    return 0 if native.libc.statfs(os.fsencode(path), status) else int(status[0])


def local_folder() -> str:
    folders = [*(os.environ.get(name, "") for name in FOLDER_VARIABLES), *FOLDERS]
    return next((f for f in folders if _kind_of(f) in LOCAL_DISKS and os.access(f, os.W_OK)), "")


def _handle_of(files: list[int]) -> Handle:
    return Handle(int(os.readlink("/proc/self")), tuple((fd, os.fstat(fd).st_ino) for fd in files))


def _new_files(folder: str) -> list[int]:
    files = [native.memory_file(), native.memory_file()]
    if folder:  # if it cannot be written, the cache has the memory alone
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
            files.append(os.dup(file.fileno()))
    return files


def _files_of_listener(address: str) -> list[int]:
    """The kernel names the process that listens, so it never has to answer."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.settimeout(1)
        for _ in range(100):
            if not link.connect_ex(address):
                break
            time.sleep(0.001)  # it is about to listen
        peer = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, user, _ = struct.unpack("3i", peer)
    for entry in Path(f"/proc/{pid}/fd").iterdir() if user == os.geteuid() else ():
        if os.path.realpath(entry).startswith(f"/memfd:{NOTICE} "):
            return Store(Handle(pid, tuple(map(tuple, json.loads(entry.read_text()))))).files
    return []


class Space:
    """Each rank's main process has one. All those of a node hold the same files."""

    def __init__(self, options: CacheOptions) -> None:
        self._options, self._next_check = options, 0.0
        files = _new_files(options["folder"] or local_folder())
        self._held = [native.memory_file(NOTICE), *files]
        os.write(self._held[0], json.dumps(_handle_of(files).files).encode())
        address = nodes.address_of(options["job"], "cache")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            try:
                listener.bind(address)
                listener.listen(4096)
                self._held.append(listener.detach())
            except OSError:
                files = self._join(address) or files
        self.handle = _handle_of(files)

    def _join(self, address: str) -> list[int]:
        try:
            files = _files_of_listener(address)
        except OSError:  # as from another container, where this rank keeps a cache of its own
            return []
        if files:
            self.forget()
            self._held = list(files)
        return files

    def forget(self) -> None:
        while self._held:
            os.close(self._held.pop())

    @property
    def store(self) -> Store:
        return store_of(self.handle)

    def usage(self) -> tuple[int, int]:
        """The bytes that it has, and those that it may have."""
        tiers = range(len(self.store.tiers))
        return sum(map(self.store.size_of, tiers)), sum(map(self.store.word, tiers))

    def check(self, is_needed: bool = True) -> None:
        """Call it between batches."""
        if is_needed and time.monotonic() < self._next_check:
            return
        self._next_check, store = time.monotonic() + CHECK_SECONDS * is_needed, self.store
        left = self._options["bytes"] if is_needed and not store.word(IS_OFF) else 0
        for tier, fd in enumerate(store.tiers):
            used = store.size_of(tier)
            room = max(0, used + self._spare(tier, fd))
            limit = min(left, int(SHARE * room))
            if tier == MEMORY and self._options["folder"] and len(store.tiers) > DISK:
                limit = 0
            store.set_word(tier, limit)
            if used > MOST_SHARE * room or not left:
                os.ftruncate(fd, min(used, limit))
            left = max(0, left - max(limit, store.size_of(tier)))

    def _spare(self, tier: int, fd: int) -> int:
        spare = []
        if _kind_of(f"/proc/self/fd/{fd}") == TMPFS or tier == MEMORY:
            spare.append(headroom.spare_memory())
        if tier == DISK:
            disk = os.fstatvfs(fd)
            spare.append(
                int(disk.f_frsize * (disk.f_bavail - headroom.SPARE_SHARE * disk.f_blocks))
            )
        return min(spare)
