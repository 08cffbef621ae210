"""Keeps data that NumPy maps for writing, as it does by default, out of the layer until written."""

from __future__ import annotations

import mmap
import os
from typing import Any

# Below this size a copy costs little, and keeps every process's view of the file exact.
LEAST_BYTES = 8 << 20
CHUNK_BYTES = 1 << 20
MAP_FIXED = 0x10
# Without it Linux refuses a private mapping that is larger than the memory.
MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
READ_AND_WRITE = mmap.PROT_READ | mmap.PROT_WRITE


class Deferred(mmap.mmap):
    """A private mapping, which becomes a shared one of the layer's copy when that is needed."""

    path, start, is_shared = "", 0, False

    def share(self) -> None:
        if self.is_shared:
            return
        import ctypes

        with open(self.path, "r+b") as file:
            for at in range(0, len(self), CHUNK_BYTES):  # it may have been changed in place
                ours = self[at : at + CHUNK_BYTES]
                if ours != os.pread(file.fileno(), len(ours), self.start + at):
                    os.pwrite(file.fileno(), ours, self.start + at)
            # The same address, since arrays point into it.
            address = ctypes.addressof(ctypes.c_char.from_buffer(self))
            remap = ctypes.CDLL(None, use_errno=True).mmap
            remap.restype = ctypes.c_void_p
            remap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
            flags = mmap.MAP_SHARED | MAP_FIXED
            if (
                remap(address, len(self), READ_AND_WRITE, flags, file.fileno(), self.start)
                != address
            ):
                raise OSError(ctypes.get_errno(), "cannot map the file for writing", self.path)
        self.is_shared = True

    def flush(self, *args: Any) -> None:
        self.share()
        super().flush(*args)


def install(numpy: Any, allowed: list[str], began_ns: int) -> None:
    make, assign = numpy.memmap.__new__, numpy.ndarray.__setitem__
    real = tuple(f"{folder}/" for folder in allowed)

    def would_be_copied(path: Any) -> bool:
        if not isinstance(path, (str, os.PathLike)) or not os.path.isfile(path):
            return False
        info = os.stat(path)
        is_older = info.st_ctime_ns < began_ns  # a newer file is in the layer already
        return (
            is_older and info.st_size >= LEAST_BYTES and not os.path.realpath(path).startswith(real)
        )

    def new(
        cls: Any, filename: Any, dtype: Any = "uint8", mode: str = "r+", *args: Any, **kw: Any
    ) -> Any:
        if mode not in ("r+", "readwrite") or not would_be_copied(filename):
            return make(cls, filename, dtype, mode, *args, **kw)
        try:
            seen = make(cls, filename, dtype, "r", *args, **kw)
        except ValueError:  # the file has to grow
            return make(cls, filename, dtype, mode, *args, **kw)
        skipped = seen.offset % mmap.ALLOCATIONGRANULARITY
        start, flags = seen.offset - skipped, mmap.MAP_PRIVATE | MAP_NORESERVE
        with open(filename, "rb") as file:
            pages = Deferred(file.fileno(), skipped + seen.nbytes, flags, offset=start)
        pages.path, pages.start = os.path.abspath(filename), start
        array = numpy.ndarray.__new__(cls, seen.shape, seen.dtype, pages, skipped, seen.strides)
        array._mmap, array.offset, array.mode = pages, seen.offset, "r+"
        array.filename = seen.filename
        return array

    def set_item(array: Any, index: Any, value: Any) -> None:
        if isinstance(array._mmap, Deferred):
            array._mmap.share()
        assign(array, index, value)

    numpy.memmap.__new__, numpy.memmap.__setitem__ = staticmethod(new), set_item
