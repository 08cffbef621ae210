"""Makes or joins the node's cache."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import tempfile
import time
from pathlib import Path

from ..apply import forking, native
from ..protocol import CacheOptions
from ..script import helpers, nodes
from . import limits
from .store import BOUND, HELD, MEMORY_BOUND, Handle, Store, store_of

# statfs's numbers for ext4, XFS, Btrfs, ZFS, F2FS and overlayfs.
LOCAL_DISKS = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x794C7630)
FOLDER_VARIABLES, FOLDERS = ("SLURM_TMPDIR", "TMPDIR"), ("/tmp", "/var/tmp")
CHECK_SECONDS = 0.5
# A file in memory with this name tells the other ranks where a process has the cache's files.
NOTICE = "feedtune-cache"


def local_folder() -> str:
    folders = [*(os.environ.get(name, "") for name in FOLDER_VARIABLES), *FOLDERS]
    local = (folder for folder in folders if limits.file_system_of(folder) in LOCAL_DISKS)
    return next((folder for folder in local if os.access(folder, os.W_OK)), "")


def _handle_of(files: list[int]) -> Handle:
    return Handle(int(os.readlink("/proc/self")), tuple((fd, os.fstat(fd).st_ino) for fd in files))


def _new_files(folder: str) -> list[int]:
    files = [native.memory_file(), native.memory_file()]
    if folder:  # one that cannot be written only leaves the cache less room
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
        pid = helpers.peer_of(link)
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        if os.path.realpath(entry).startswith(f"/memfd:{NOTICE} "):
            return Store(Handle(pid, tuple(map(tuple, json.loads(entry.read_text()))))).files
    return []


class Space:
    """Each rank's main process has one. All those of a node hold the same files."""

    def __init__(self, options: CacheOptions) -> None:
        self.bound, self._is_in_memory, self._next_check = (
            options["bytes"],
            options["in_memory"],
            0.0,
        )
        self.folder = options["folder"] or local_folder()
        files = _new_files(self.folder)
        self._held = [native.memory_file(NOTICE), *files]
        os.write(self._held[0], json.dumps(_handle_of(files).files).encode())
        address, joined = nodes.address_of(options["job"], "cache"), list[int]()
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            try:
                listener.bind(address)
                listener.listen(4096)
                self._held.append(listener.detach())
            except OSError:
                joined = self._join(address)
        self.handle = _handle_of(joined or files)
        if not joined and not forking.obstacle():
            limits.start_watcher(self.handle)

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
        used = sum(self.store.size_of(tier) + self.store.word(HELD + tier) for tier in tiers)
        return used, sum(map(self.store.word, tiers))

    def resize(self, bound: int) -> None:
        self.bound, self._next_check = bound, 0
        self.check()

    def check(self) -> None:
        """Call it between batches. It does the watcher's work, in case that could not start."""
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + CHECK_SECONDS
        self.store.set_word(BOUND, self.bound)
        self.store.set_word(MEMORY_BOUND, self.bound * self._is_in_memory)
        limits.enforce(self.store)

    def empty(self) -> int:
        """Returns how many bytes it can then take in its fastest tier."""
        for bound in (0, self.bound):
            self.resize(bound)
        return next(filter(None, map(self.store.word, range(len(self.store.tiers)))), 0)


present: Space | None = None
_users: set[int] = set()


def join(user: object, options: CacheOptions) -> Space:
    """Returns this process's, which has room until its last user has left."""
    global present
    present = present or Space(options)
    if not _users:
        present.resize(options["bytes"])
    _users.add(id(user))
    return present


def leave(user: object) -> None:
    if id(user) in _users:
        _users.remove(id(user))
        if present is not None and not _users:
            present.resize(0)


def _forget() -> None:
    """Only the ranks' main processes keep the files alive."""
    global present
    if present is not None:
        present.forget()
    present = None
    _users.clear()


os.register_at_fork(after_in_child=_forget)
