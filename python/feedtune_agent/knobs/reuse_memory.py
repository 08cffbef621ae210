"""`reuse_memory`: a worker keeps the memory of a freed array for the next one.

glibc gives a large block back to the kernel at once, which then has to map and clear new pages.
"""

from __future__ import annotations

import ctypes
import functools
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_BYTES = 1 << 30
# Before glibc 2.35, only the first is accepted.
LARGEST_BLOCKS = (32 << 20, 512 << 20)


@functools.cache
def is_available() -> bool:
    return platform.libc_ver()[0] == "glibc"


def enable() -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
    for size in LARGEST_BLOCKS:
        mallopt(M_MMAP_THRESHOLD, size)
