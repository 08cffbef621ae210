"""Tells whether a file is still what a worker has read."""

from __future__ import annotations

import io
import os
import stat
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Union

# Files are looked up in threads once each takes this long, as on a network file system.
SLOW_SECONDS, THREADS = 2e-4, 32
# The kernel's clock for files ticks this slowly, or as the second if it shows no fractions.
TICK_NS, COARSE_TICK_NS = 20_000_000, 2_000_000_000

# It is empty for a file that is missing.
Signature = tuple[int, ...]


class Lookup(NamedTuple):
    # A path or a descriptor.
    file: Union[bytes, int]  # noqa: UP007
    follows_links: bool = True
    # A folder's entries matter only to one who lists them.
    is_opened: bool = True


def signature(lookup: Lookup, inode: int, mode: int, *size_and_times: int) -> Signature:
    is_passed_by = stat.S_ISDIR(mode) and not lookup.is_opened
    return (inode, mode) if is_passed_by else (inode, mode, *size_and_times)


def signature_of(lookup: Lookup) -> Signature:
    try:
        s = os.stat(lookup.file, follow_symlinks=lookup.follows_links)
    except OSError as error:
        if error.errno is None:  # from a signal handler
            raise
        return ()
    return signature(lookup, s.st_ino, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns)


def is_recent(found: Signature) -> bool:
    """Whether the file could change again without getting another time."""
    changed = found[4] if len(found) > 4 else 0
    return abs(time.time_ns() - changed) < (TICK_NS if changed % 10**9 else COARSE_TICK_NS)


def first_changed(read: dict[Lookup, Signature], written: Collection[int] = ()) -> Lookup | None:
    """`written` has the inodes that this process maps for writing, which moves no file's time."""
    lookups, began = list(read), time.perf_counter()
    found: list[Signature] = []
    while len(found) < len(lookups) and time.perf_counter() - began < SLOW_SECONDS * (
        len(found) + 8
    ):
        found.append(signature_of(lookups[len(found)]))
    if len(found) < len(lookups):
        with ThreadPoolExecutor(THREADS, "feedtune-stat") as threads:
            found += threads.map(signature_of, lookups[len(found) :])
    pairs = zip(lookups, found)
    return next((f for f, now in pairs if now != read[f] or (now and now[0] in written)), None)


def name_of(lookup: Lookup) -> str:
    is_path = isinstance(lookup.file, bytes)
    return f"the file {os.fsdecode(lookup.file)}" if is_path else "an open file"  # type: ignore[arg-type]


def outermost(objects: Collection[Any]) -> dict[int, Any]:
    """Of the file objects on each descriptor, the one that wraps the others."""
    layers = io.FileIO, io.BufferedIOBase, io.TextIOBase
    return {
        f.fileno(): f for kind in layers for f in objects if isinstance(f, kind) and not f.closed
    }
