"""Stops a worker before it changes anything outside itself, and notes the files that it reads."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import io
import itertools
import os
import stat
import struct
import sys
from collections.abc import Sequence
from typing import Any, Callable, NoReturn

from ..ahead.link import Copy
from ..patching import after_import, wrap
from ..source import is_library, module_of, stack
from . import files, seccomp, syscalls
from .files import Lookup, Signature
from .isolation import Inherited

AT_FDCWD, AT_SYMLINK_NOFOLLOW = -100, 0x100
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# F_SETLK and F_SETLKW, and those for an open file description.
LOCKING, F_DUPFD_CLOEXEC = (6, 7, 37, 38), 1030
SYSTEM_FOLDERS = (b"/proc/", b"/sys/", b"/dev/null", b"/dev/urandom", b"/dev/random")
# These may connect, since the method of each of their requests is checked here.
HTTP_CLIENTS = ("http.client", "urllib3", "httpcore", "aiohttp", "aiohappyeyeballs", "anyio")
HTTP_REQUESTS = {
    "http.client": ("HTTPConnection", "putrequest"),
    "httpcore._models": ("Request", "__init__"),
    "aiohttp.client_reqrep": ("ClientRequest", "__init__"),
}
# The inode, the mode, the size and two times, in the kernel's struct stat.
STAT_LAYOUT = "8xQI28xq32x4q" if syscalls.MACHINE == "aarch64" else "8xQ8xI20xq32x4q"
HTTP_READS = ("GET", "HEAD", "OPTIONS", b"GET", b"HEAD", b"OPTIONS")


class Tripwire(io.TextIOBase):
    """Stands in for stdout and stderr, whose buffers would hide a write from the kernel."""

    def __init__(self, stop: Callable[[str], object]) -> None:
        self._stop = stop

    def write(self, text: str) -> int:
        self._stop("prints")
        return len(text)


class Guard:
    def __init__(
        self, inherited: Inherited, fail: Callable[[str], NoReturn], is_discarded: bool = False
    ) -> None:
        """From here on an outside effect calls `fail` with what was tried, and does not happen.

        If the fork's samples are all discarded, so is what it prints, and its files are not noted.
        """
        self._inherited, self._fail, self._is_discarded = inherited, fail, is_discarded
        self._copy, self.unrepeatable = b"", ""
        self._read: dict[Lookup, Signature] = {}
        # What the latest sample has read, or None if it has read something without a signature.
        self._of_sample: dict[Lookup, Signature] | None = None
        # The job's files in which this batch has chosen a position.
        self.sought: set[int] = set()
        self._is_flushing = self.has_dropped_connection = False
        objects = files.outermost(inherited.file_objects)
        self._readers = {fd: objects[fd] for fd in objects.keys() & inherited.readable}
        self._drop_buffers(list(self._readers))
        self._patch_libraries()
        seccomp.install(
            inherited.first_own,
            self._handle,
            lambda: self._stop("writes to shared memory, or crashes"),
        )

    def _patch_libraries(self) -> None:
        def requesting(send: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if (args[1] if args[1:] else kwargs["method"]) not in HTTP_READS:
                self._stop("sends a request that may change something")
            self.note_unrepeatable()
            return send(*args, **kwargs)

        output: Any = str if self._is_discarded else self._stop
        sys.stdout = sys.stderr = Tripwire(output)
        sys.unraisablehook = lambda _: output("raises in a finalizer")
        after_import("logging", lambda m: wrap(m.Logger, "callHandlers", lambda *_: output("logs")))
        for name, (kind, method) in HTTP_REQUESTS.items():
            after_import(name, lambda m, k=kind, f=method: wrap(getattr(m, k), f, requesting))  # type: ignore[misc]

    def begin_sample(self) -> None:
        self._of_sample = {}

    def note_copy(self, path: bytes, copy: Copy) -> None:
        """The copy counts as its source, also where a library opens it again by its descriptor."""
        self._copy, signature = b"/proc/self/fd/%d" % copy.fd, copy.identity[:5]
        for read in (self._read, self._of_sample):
            if read is not None:
                read.setdefault(Lookup(path), signature)

    def note_unrepeatable(self) -> None:
        if self._of_sample is not None:
            self.unrepeatable = f"loading reads a clock, entropy or the network{_users_line()}"
        self._of_sample = None

    def files_of_sample(self) -> dict[Lookup, Signature] | None:
        """Returns None for a sample that another load might not repeat."""
        read, self._of_sample = self._of_sample, None
        return None if self.sought else read

    def finish_batch(self) -> tuple[dict[Lookup, Signature], frozenset[int]]:
        """Returns the files that the batch has read, and the job's open ones that it has moved."""
        self._is_flushing = True  # which also moves a file back by what it has read ahead
        self._inherited.flush()
        self._is_flushing = False
        moved = frozenset(self.sought)
        self._drop_buffers(list(self.sought & self._readers.keys()))
        read, self._read, self.sought = self._read, {}, set()
        return read, moved

    def _drop_buffers(self, descriptors: list[int]) -> None:
        """A read from a buffer would not show."""
        for fd in descriptors:
            self._readers[fd].seek(0, os.SEEK_END)

    def _stop(self, what: str) -> NoReturn:
        self._fail(f"loading {what}{_users_line()}")

    def _handle(self, name: str, arguments: Sequence[int]) -> int:
        if name in syscalls.ON_PATH or name in syscalls.ON_PATH_AT:
            return self._on_path(name, arguments)
        if name in syscalls.ON_DESCRIPTOR:
            return self._on_descriptor(name, arguments)
        if name == "flock" and not arguments[1] & fcntl.LOCK_EX:
            return 0  # the file's signature does the work of a shared lock
        if name == "socket":
            modules = [module_of(frame) for frame in stack()]
            caller = next((m for m in modules if not m.startswith("feedtune_agent")), "")
            is_lookup = sys._getframe(2).f_code.co_name == "getaddrinfo"
            if caller == "socket" and (
                is_lookup or any(m.startswith(HTTP_CLIENTS) for m in modules)
            ):
                return seccomp.call(name, *arguments)
            self._stop("opens a connection other than for HTTP")
        self._stop("changes a file, takes a lock, starts a process or sends a signal")

    def _on_path(self, name: str, arguments: Sequence[int]) -> int:
        folder, *rest = arguments if name in syscalls.ON_PATH_AT else (AT_FDCWD, *arguments)
        path, folder = ctypes.string_at(rest[0]) if rest[0] else b"", ctypes.c_int(folder).value
        is_opened = name.startswith("open")
        if is_opened and rest[1] & WRITING and path != os.devnull.encode():
            self._stop("writes to a file")
        if folder != AT_FDCWD and not path.startswith(b"/"):
            path = os.path.join(_target_of(b"/proc/self/fd/%d" % folder), path)
        flags = {"newfstatat": rest[2], "statx": rest[1]}.get(name, 0)
        is_of_link = name.startswith(("lstat", "readlink")) or flags & AT_SYMLINK_NOFOLLOW
        found = self._note(Lookup(path, not is_of_link, is_opened))
        if name.startswith("mkdir"):
            return -errno.EEXIST if found else self._stop("makes a folder")
        if is_opened and found and not (stat.S_ISREG(found[1]) or stat.S_ISDIR(found[1])):
            self._stop("reads from a pipe or a device")
        return seccomp.call(name, *arguments)

    def _on_descriptor(self, name: str, arguments: Sequence[int]) -> int:
        fd, inherited = ctypes.c_int(arguments[0]).value, self._inherited
        if name == "fcntl" and arguments[1] in LOCKING:
            is_exclusive = ctypes.c_short.from_address(arguments[2]).value == fcntl.F_WRLCK
            return self._stop("takes a lock") if is_exclusive else 0
        is_copied = name == "dup" or (
            name == "fcntl" and arguments[1] in (fcntl.F_DUPFD, F_DUPFD_CLOEXEC)
        )
        is_query = name in ("fstat", "ioctl", "fcntl") and not is_copied
        is_read = name.startswith(("read", "pread"))
        if fd in inherited.devices:
            self.note_unrepeatable()
        if not 0 <= fd < inherited.first_own or is_query or (is_read and fd in inherited.devices):
            return seccomp.call(name, *arguments)
        if name == "write" and fd in (1, 2) and self._is_discarded:
            return arguments[2]
        if name in ("close", "shutdown") and fd in inherited.connections:
            self.has_dropped_connection = True
            return 0  # a pool of connections finds this one dropped, and opens another
        if fd not in inherited.readable or not (is_read or is_copied or name == "lseek"):
            self._stop("uses a pipe or a connection, or writes to an open file")
        if self._is_flushing:
            return seccomp.call(name, *arguments)
        if name == "lseek" and arguments[2] != os.SEEK_CUR:
            self.sought.add(fd)
        elif fd not in self.sought and not name.startswith("pread"):
            self._stop("reads a file that was already open, without a seek")
        self._note(Lookup(fd))
        return seccomp.call(name, *arguments)

    def _note(self, lookup: Lookup) -> Signature:
        if isinstance(lookup.file, bytes) and lookup.file.startswith(SYSTEM_FOLDERS):
            if lookup.file != self._copy:
                self.note_unrepeatable()
            return ()
        if self._is_discarded:
            return _signature_of(lookup)
        if lookup not in self._read:
            self._read[lookup] = _signature_of(lookup)
            if files.is_recent(self._read[lookup]):
                self._stop(f"reads {files.name_of(lookup)} while that is being written")
        if self._of_sample is not None:
            self._of_sample[lookup] = self._read[lookup]
        return self._read[lookup]


def _users_line() -> str:
    """The frames below the fork are those of the job's loop."""
    frames = itertools.takewhile(lambda frame: "forking" not in module_of(frame), stack())
    own = (frame for frame in frames if not is_library(frame.f_code.co_filename))
    return next((f", at {os.path.basename(f.f_code.co_filename)}:{f.f_lineno}" for f in own), "")


def _target_of(link: bytes) -> bytes:
    name, target = ctypes.create_string_buffer(link), ctypes.create_string_buffer(4096)
    seccomp.call("readlinkat", AT_FDCWD, ctypes.addressof(name), ctypes.addressof(target), 4095)
    return target.value


def _signature_of(lookup: Lookup) -> Signature:
    """As in `files`, but past the filter."""
    status = ctypes.create_string_buffer(256)
    if isinstance(lookup.file, int):
        failed = seccomp.call("fstat", lookup.file, ctypes.addressof(status))
    else:
        path, flags = ctypes.create_string_buffer(lookup.file), AT_SYMLINK_NOFOLLOW
        places = ctypes.addressof(path), ctypes.addressof(status)
        failed = seccomp.call("newfstatat", AT_FDCWD, *places, flags * (not lookup.follows_links))
    if failed:
        return ()
    inode, mode, size, *times = struct.unpack_from(STAT_LAYOUT, status)
    nanoseconds = (seconds * 10**9 + rest for seconds, rest in (times[:2], times[2:]))
    return files.signature(lookup, inode, mode, size, *nanoseconds)
