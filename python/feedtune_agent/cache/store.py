"""The cache's bytes: append-only files that all processes of a node share without a lock.

An index of hash buckets leads to chains of records. A race can lose a record, and nothing else.
The files have no names, so they are gone with the last process, however that ends.
internal/task/fetcher writes records too.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import threading
import time
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..apply import native, seccomp
from ..apply.guard import AT_FDCWD

MEMORY, DISK = 0, 1
KEY_BYTES, BUCKETS, LONGEST_CHAIN, MOST_PARTS = 16, 1 << 22, 256, 512
WORD = struct.Struct("Q")
# The words before the index's buckets. The first two are the tiers' present limits, which
# follow from the user's bounds.
BOUND, MEMORY_BOUND, NEXT_AUDIT, IS_OFF = range(2, 6)
# For each tier, the fetcher has the bytes in files of its own, and those that no record may take.
HELD, RESERVED = 6, 8
# While this is set, records are written but none is found, as in a first epoch. It is for studies.
IS_BLIND, FIRST_BUCKET = 10, 11
# A record has its key, the chain's next pointer, a count of parts and their checksum. The parts'
# sizes follow, then the parts, and then the key again, which shows that nothing was cut off.
HEADER = struct.Struct(f"{KEY_BYTES}sQII")


class Handle(NamedTuple):
    """With it, any process of the user can open the files while the process `pid` lives."""

    pid: int
    # The descriptor and the inode of the index, and then of each tier.
    files: tuple[tuple[int, int], ...]


def _open(pid: int, fd: int, inode: int, flags: int) -> int:
    """It works in a guarded worker too, whose writes to the cache are no outside effect."""
    path = ctypes.create_string_buffer(b"/proc/%d/fd/%d" % (pid, fd))
    opened = seccomp.call("openat", AT_FDCWD, ctypes.addressof(path), flags | os.O_CLOEXEC)
    if opened < 0:
        raise OSError(-opened, os.strerror(-opened))
    if os.fstat(opened).st_ino != inode:
        os.close(opened)
        raise FileNotFoundError(2, os.strerror(2))
    return opened


def _aligned(size: int) -> Any:
    """Some of PyTorch's sums depend on the alignment, so a block gets that of its allocator."""
    if "torch" not in sys.modules:
        return bytearray(size)
    storage = sys.modules["torch"].UntypedStorage(size, device="cpu")
    return native.owned_view(storage.data_ptr(), size, storage)


def _checksum(parts: Sequence[Any]) -> int:
    total = 0
    for part in parts:
        total = zlib.crc32(part, total)
    return total


class Store:
    """One process's access. Any method may raise OSError."""

    def __init__(self, handle: Handle) -> None:
        self.files: list[int] = []
        self._appending, self._refused = threading.Lock(), 1
        try:
            for place, (fd, inode) in enumerate(handle.files):
                flags = os.O_RDWR | (os.O_APPEND if place else 0)
                self.files.append(_open(handle.pid, fd, inode, flags))
        except OSError:
            self.close()
            raise
        self._index, *self.tiers = self.files

    def close(self) -> None:
        while self.files:
            os.close(self.files.pop())

    def word(self, place: int) -> int:
        found = os.pread(self._index, WORD.size, WORD.size * place)
        return WORD.unpack(found)[0] if len(found) == WORD.size else 0

    def set_word(self, place: int, value: int) -> None:
        os.pwrite(self._index, WORD.pack(value), WORD.size * place)

    def size_of(self, tier: int) -> int:
        return os.fstat(self.tiers[tier]).st_size

    def tier_for(self, size: int) -> int | None:
        """A full cache keeps what it has: under shuffling, eviction would only lose hits."""
        for tier in range(len(self.tiers)):
            if self.size_of(tier) + size + self.word(RESERVED + tier) <= self.word(tier):
                return tier
        return None

    def has_room(self) -> bool:
        """Whether the latest record that did not fit would now, so that packing one may pay."""
        return self.tier_for(self._refused) is not None

    def takes_audit(self, pause: float) -> bool:
        """Whether one is due on this node. The next is then due after that many seconds."""
        now = time.monotonic_ns()
        if is_due := now >= self.word(NEXT_AUDIT):
            self.set_word(NEXT_AUDIT, now + int(pause * 1e9))
        return is_due

    def _bucket(self, key: bytes) -> int:
        return FIRST_BUCKET + int.from_bytes(key[:4], "little") % BUCKETS

    def put(self, key: bytes, parts: Sequence[Any]) -> bool:
        sizes, bucket = [len(part) for part in parts], self._bucket(key)
        size = HEADER.size + WORD.size * len(parts) + sum(sizes) + KEY_BYTES
        if len(parts) > MOST_PARTS:
            return False
        if (tier := self.tier_for(size)) is None:
            self._refused = size
            return False
        checksum = _checksum(parts) if tier == DISK else 0
        header = HEADER.pack(key, self.word(bucket), len(parts), checksum)
        record = [header, struct.pack(f"{len(parts)}Q", *sizes), *parts, key]
        with self._appending:
            if os.writev(self.tiers[tier], record) != size:
                return False
            offset = os.lseek(self.tiers[tier], 0, os.SEEK_CUR) - size
        if not self.word(IS_BLIND):
            self.set_word(bucket, 2 * (offset + 1) + tier)
        return True

    def get(self, key: bytes) -> list[Any] | None:
        """Returns a copy of the latest parts that were put, or None if they are gone or damaged."""
        pointer = self.word(self._bucket(key))
        if pointer and self.word(IS_BLIND):
            return None
        for _ in range(LONGEST_CHAIN):
            offset, tier = pointer // 2 - 1, pointer % 2
            if tier >= len(self.tiers) or not 0 <= offset < self.size_of(tier):
                break
            header = os.pread(self.tiers[tier], HEADER.size, offset).ljust(HEADER.size, b"\0")
            found, pointer, count, checksum = HEADER.unpack(header)
            if found == key and 0 < count <= MOST_PARTS:
                parts = self._read(key, tier, offset + HEADER.size, count)
                return parts if parts and (tier == MEMORY or _checksum(parts) == checksum) else None
        return None

    def _read(self, key: bytes, tier: int, offset: int, count: int) -> list[Any] | None:
        fd, length = self.tiers[tier], WORD.size * count
        sizes = struct.unpack(f"{count}Q", os.pread(fd, length, offset).ljust(length, b"\0"))
        if offset + sum(sizes) > self.size_of(tier):
            return None
        parts, trailer = [bytearray(sizes[0]), *map(_aligned, sizes[1:])], bytearray(KEY_BYTES)
        os.preadv(fd, [*parts, trailer], offset + length)
        return parts if trailer == key else None


_opened: dict[Handle, Store] = {}


def store_of(handle: Handle) -> Store:
    if handle not in _opened:
        _opened[handle] = Store(handle)
    return _opened[handle]


def _forget() -> None:
    """A fork would share the positions of the files."""
    while _opened:
        _opened.popitem()[1].close()


os.register_at_fork(after_in_child=_forget)
