"""Puts a fork of the caller under the protection that the binary has prepared for it."""

from __future__ import annotations

import base64
import ctypes
import fcntl
import json
import mmap
import multiprocessing
import os
import socket
import stat
import struct
import tempfile
from typing import TypedDict

from feedtune_agent.apply import native, pages
from feedtune_agent.apply.isolation import open_descriptors
from feedtune_agent.apply.syscalls import NUMBERS
from feedtune_agent.protect import protection

from ._binary import Error

PR_SET_NO_NEW_PRIVS, LANDLOCK_RESTRICT_SELF, MAP_NORESERVE = 38, 446, 0x4000
PR_SET_PTRACER, SECCOMP_SET_MODE_FILTER, SECCOMP_NEW_LISTENER = 0x59616D61, 1, 8
# A larger file that the caller has open for writing is not copied into the scratch layer.
MOST_COPIED_BYTES = 64 << 20
POLICY = "_FEEDTUNE_PROTECTION"
CANNOT_ENTER = (
    "a copy of this process cannot enter the protection, as happens if a library starts a thread in"
    ' each fork. Pass protection="landlock", or tune a script or a factory with the command.'
)


class Entry(TypedDict):
    scratch: str
    environment: list[str] | None
    steps: list[str] | None
    filter: str | None


def enter(entry: Entry, descriptors: list[int]) -> None:
    """Call it while the fork has one thread. There is a descriptor for each step."""
    if not entry["environment"]:
        return
    here = os.getcwd()
    os.environ.update(variable.partition("=")[::2] for variable in entry["environment"])
    policy: protection.Policy = json.loads(os.environ[POLICY])
    for step, fd in zip(entry["steps"] or (), descriptors):
        if not _take(step, fd):
            if step == "landlock" or policy["kind"] != "landlock":
                raise Error(CANNOT_ENTER)
            policy["shared_memory"] = ""  # the guards then cover /dev/shm
        os.close(fd)
    if entry["filter"]:
        _submit(base64.b64decode(entry["filter"]), policy)
    os.chdir(here)
    os.environ[POLICY] = json.dumps(policy)
    tempfile.tempdir = None
    multiprocessing.current_process()._config.pop("tempdir", None)  # type: ignore[attr-defined]
    protection.install(policy)
    allowed = tuple(f"{folder}/" for folder in policy["allowed"])
    _reopen_written_files(allowed)
    _make_mappings_private(allowed)


def _take(step: str, fd: int) -> bool:
    libc = native.libc
    if step != "landlock":
        return not libc.setns(fd, 0)
    return not (
        libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        or libc.syscall(LANDLOCK_RESTRICT_SELF, fd, 0, 0, 0, 0, 0)
    )


def _submit(code: bytes, policy: protection.Policy) -> None:
    """Has the binary decide each system call that would change a file."""
    libc, program = native.libc, ctypes.create_string_buffer(code)
    header = ctypes.create_string_buffer(
        struct.pack("HP", len(code) // 8, ctypes.addressof(program))
    )

    def let_it_read() -> None:  # Yama allows that only to an ancestor, which the binary is not
        libc.prctl(PR_SET_PTRACER, ctypes.c_ulong(policy["owner"]), 0, 0, 0)

    let_it_read()
    os.register_at_fork(after_in_child=let_it_read)
    os.chdir(policy["dir"])  # a socket's path must be short
    with socket.socket(socket.AF_UNIX) as supervisor:
        supervisor.connect("supervisor")
        libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        arguments = SECCOMP_SET_MODE_FILTER, SECCOMP_NEW_LISTENER, ctypes.addressof(header)
        listener = native.checked(libc.syscall(NUMBERS["seccomp"], *arguments, 0, 0, 0))
        socket.send_fds(supervisor, [b"\0"], [listener])
        os.close(listener)


def _reopen_written_files(allowed: tuple[str, ...]) -> None:
    """A file that the caller has opened lies outside the protection."""
    for fd, status in open_descriptors().items():
        flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
        if not (stat.S_ISREG(status.st_mode) and status.st_nlink and flags & os.O_ACCMODE):
            continue
        path = os.readlink(f"/proc/self/fd/{fd}")
        if not path.startswith(allowed):
            own = _stand_in(path, flags, status.st_size)
            os.lseek(own, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(own, fd)
            os.close(own)


def _stand_in(path: str, flags: int, size: int) -> int:
    if size <= MOST_COPIED_BYTES:
        return os.open(path, flags)
    is_read = flags & os.O_ACCMODE == os.O_RDWR
    return os.open(path, os.O_RDONLY) if is_read else os.open(os.devnull, flags)


def _make_mappings_private(allowed: tuple[str, ...]) -> None:
    """A write to a shared mapping would reach the caller's file."""
    for mapping in pages.mapped_files():
        path, is_written = os.fsdecode(mapping.path), mapping.is_shared and mapping.is_writable
        if is_written and not path.startswith(allowed) and os.path.isfile(path):
            flags = mmap.MAP_PRIVATE | native.MAP_FIXED | MAP_NORESERVE
            place = mapping.start, mapping.end - mapping.start, mmap.PROT_READ | mmap.PROT_WRITE
            with open(path, "rb") as file:
                native.checked(native.libc.mmap(*place, flags, file.fileno(), mapping.offset))
