"""Tells which pages this process has written since a fork, without reading them.

A fork shares every page with its child, and the kernel gives the first one to write a copy of its
own. /proc/self/pagemap shows those copies for as long as the child leaves the pages alone.
"""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..failsafe import Refused

PAGE = mmap.PAGESIZE
# Runs of pages with a smaller gap are read as one.
GAP = 64
# These are bits of an entry's highest byte.
EXCLUSIVE, FILE, SWAPPED, PRESENT = 1, 32, 64, 128
WRITTEN = bytes(bool(b & SWAPPED or (b & EXCLUSIVE and not b & FILE)) for b in range(256))
MAPPED = bytes(bool(b & (SWAPPED | PRESENT)) for b in range(256))
_MAPPING = re.compile(rb"(?m)^(\w+)-(\w+) .(.).(.) (\w+) \S+ ([1-9]\d*) +(.*)$")


class Mapping(NamedTuple):
    start: int
    end: int
    is_writable: bool
    is_shared: bool
    offset: int
    inode: int
    path: bytes


def mapped_files() -> list[Mapping]:
    """Those of files and of shared memory, by address."""
    with open("/proc/self/maps", "rb") as maps:
        found = _MAPPING.findall(maps.read())
    return [
        Mapping(int(start, 16), int(end, 16), w == b"w", s == b"s", int(at, 16), int(inode), path)
        for start, end, w, s, at, inode, path in found
    ]


def runs_of(pages: Iterable[int]) -> list[range]:
    runs: list[list[int]] = []
    for page in sorted(pages):
        if not runs or page > runs[-1][1] + GAP:
            runs.append([page, page])
        runs[-1][1] = page + 1
    return [range(*run) for run in runs]


class PageMap:
    """It serves only the process that has made it."""

    def __init__(self) -> None:
        self._file = open("/proc/self/pagemap", "rb", 0)  # noqa: SIM115
        written = bytearray(b"\1")
        if self._flags(range(id(written) // PAGE, id(written) // PAGE + 1), WRITTEN) != b"\1":
            raise Refused("this kernel does not show which pages of a large dataset have changed")

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def _flags(self, run: range, table: bytes) -> bytes:
        entries = os.pread(self._file.fileno(), 8 * len(run), 8 * run.start)
        if len(entries) != 8 * len(run):
            raise OSError("/proc/self/pagemap was cut short")
        return entries[7::8].translate(table)

    def any_is(self, run: range, table: bytes) -> bool:
        return 1 in self._flags(run, table)

    def written(self, runs: Iterable[range]) -> Iterator[int]:
        for run in runs:
            for match in re.finditer(b"\1", self._flags(run, WRITTEN)):
                yield run.start + match.start()
