"""Sends Python's file operations to the scratch layer, and refuses those that it cannot send."""

from __future__ import annotations

import builtins
import contextlib
import errno
import io
import os
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Callable

from ..patching import after_import, wrap
from .layer import Layer

Function = Callable[..., Any]
WRITE_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC

# Native code that takes a path: module, function, the argument's place and name, and if it writes.
NATIVE = (
    ("torch.serialization", "save", 1, "f", True),
    ("torch.serialization", "load", 0, "f", False),
    ("torch.jit._serialization", "save", 1, "f", True),
    ("safetensors", "serialize_file", 1, "filename", True),
    ("safetensors", "safe_open", 0, "filename", False),
    ("sqlite3", "connect", 0, "database", True),
)
# Audit events that change a file: the places of each path and of its folder's descriptor.
CHANGES: dict[str, list[tuple[int, int | None]]] = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "os.truncate": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.utime": [(0, 3)],
}
# Programs that libraries start for facts or for compiling. Python has these guards too.
HARMLESS = re.compile(
    r"python[\d.]*|nvidia-smi|uname|lscpu|ldconfig|file|which|nvcc|ptxas|ninja|cc|gcc|[gc]\+\+|clang.*"
)


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and value not in ("", ":memory:")


class Entry:
    """Stands for os.DirEntry, which cannot be made in Python."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def stat(self, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)


class Entries(contextlib.nullcontext):  # type: ignore[type-arg]
    def __init__(self, entries: list[Entry]) -> None:
        super().__init__(self)
        self.entries = iter(entries)

    def __iter__(self) -> Iterator[Entry]:
        return self.entries

    def __next__(self) -> Entry:
        return next(self.entries)

    def close(self) -> None:
        self.entries = iter(())


class Guard:
    def __init__(self, layer: Layer, kernel_refuses: bool) -> None:
        self.layer, self.kernel_refuses = layer, kernel_refuses

    def readable(self, path: Any, follow: bool = True) -> Any:
        if not _is_path(path) or self.layer.is_empty():
            return path
        resolved = self.layer.resolve(path, follow)
        shown = self.layer.to_read(resolved)
        return path if shown == resolved and resolved == os.path.abspath(path) else shown

    def writable(self, path: Any, keep: bool = False, new: bool = False) -> Any:
        if not _is_path(path):
            return path
        resolved = self.layer.resolve(path, follow=not new)
        return self.layer.to_create(resolved) if new else self.layer.to_write(resolved, keep)

    def open(self, original: Function, /, file: Any, mode: str = "r", *args: Any, **kw: Any) -> Any:
        if kw.get("opener") is not None and os.path.isdir(file):  # tempfile names only a folder
            return original(file, mode, *args, **kw)
        if set(mode) & set("wax+"):
            return original(self.writable(file, "w" not in mode, "x" in mode), mode, *args, **kw)
        return original(self.readable(file), mode, *args, **kw)

    def os_open(self, original: Function, path: Any, flags: int, *args: Any, **kw: Any) -> Any:
        if kw.get("dir_fd") is None and flags & WRITE_FLAGS and not flags & os.O_DIRECTORY:
            path = self.writable(path, not flags & os.O_TRUNC, bool(flags & os.O_EXCL))
        elif kw.get("dir_fd") is None:
            path = self.readable(path)
        return original(path, flags, *args, **kw)

    def reads(self, follow: bool) -> Function:
        def around(original: Function, path: Any, *args: Any, **kw: Any) -> Any:
            if kw.get("dir_fd") is None:
                path = self.readable(path, follow and kw.get("follow_symlinks", True))
            return original(path, *args, **kw)

        return around

    def _is_layered(self, path: Any) -> bool:
        return _is_path(path) and not isinstance(path, bytes) and not self.layer.is_empty()

    def listdir(self, original: Function, path: Any = ".") -> Any:
        layered = self._is_layered(path)
        return self.layer.names(self.layer.resolve(path)) if layered else original(path)

    def scandir(self, original: Function, path: Any = ".") -> Any:
        if not self._is_layered(path):
            return original(path)
        return Entries([Entry(os.fspath(path), name) for name in os.listdir(path)])

    def mkdir(self, original: Function, path: Any, *args: Any, **kw: Any) -> None:
        original(self.writable(path, new=True) if kw.get("dir_fd") is None else path, *args, **kw)

    def remove(self, original: Function, path: Any, dir_fd: int | None = None) -> None:
        resolved = self.layer.resolve(path, False, dir_fd)
        original(resolved) if self.layer.is_allowed(resolved) else self.layer.remove(resolved)

    def rename(self, original: Function, src: Any, dst: Any, **kw: Any) -> None:
        source = self.layer.resolve(src, False, kw.get("src_dir_fd"))
        target = self.layer.resolve(dst, False, kw.get("dst_dir_fd"))
        if self.layer.is_allowed(source) and self.layer.is_allowed(target):
            original(source, target)
        else:
            self.layer.rename(source, target)

    def symlink(self, original: Function, src: Any, dst: Any, *args: Any, **kw: Any) -> None:
        original(src, self.writable(dst, new=True), *args, **kw)

    def changes_metadata(self, original: Function, path: Any, *args: Any, **kw: Any) -> None:
        if not _is_path(path) or self.layer.is_allowed(self.layer.resolve(self.readable(path))):
            original(self.readable(path), *args, **kw)
        else:
            os.stat(path)  # raises if there is no such file; the user's own stays as it is

    def native(self, function: str, place: int, name: str, writes: bool) -> Function:
        def redirect(path: Any) -> Any:
            return (
                self.writable(path, keep=function == "connect") if writes else self.readable(path)
            )

        def around(original: Function, *args: Any, **kw: Any) -> Any:
            if name in kw:
                kw[name] = redirect(kw[name])
            return original(*(redirect(a) if i == place else a for i, a in enumerate(args)), **kw)

        def patch(module: ModuleType) -> None:
            wrap(module, function, around)

        return patch

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Sees every operation after its redirection, and so all that escaped it."""
        if event == "open":
            if arguments[2] & WRITE_FLAGS and not os.path.isdir(arguments[0]):
                self._refuse(arguments[0], True, None)
        elif event in CHANGES:
            follow = event in ("os.truncate", "os.chmod", "os.utime")
            for path, dir_fd in CHANGES[event]:
                self._refuse(arguments[path], follow, None if dir_fd is None else arguments[dir_fd])
        elif event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
            program = "sh" if event == "os.system" else os.path.basename(os.fsdecode(arguments[0]))
            if not self.kernel_refuses and not HARMLESS.fullmatch(program):
                reason = "Permission denied: nothing here can guard the writes of this program"
                raise PermissionError(errno.EACCES, f"{reason} (see --protection)", program)

    def _refuse(self, path: Any, follow: bool, dir_fd: int | None) -> None:
        if _is_path(path) and not self.layer.is_allowed(self.layer.resolve(path, follow, dir_fd)):
            reason = "Permission denied: feedtune protects this path (see --allow-write)"
            raise PermissionError(errno.EACCES, reason, os.fsdecode(path))


def install(policy: dict[str, Any]) -> None:
    guard = Guard(Layer(policy["scratch"], policy["allowed"]), policy["kind"] != "python")
    wrap(builtins, "open", guard.open)
    wrap(io, "open", guard.open)
    for names, around in (
        ("open", guard.os_open),
        ("stat access listxattr", guard.reads(follow=True)),
        ("lstat readlink", guard.reads(follow=False)),
        ("listdir", guard.listdir),
        ("scandir", guard.scandir),
        ("mkdir", guard.mkdir),
        ("remove unlink rmdir", guard.remove),
        ("rename replace", guard.rename),
        ("symlink", guard.symlink),
        ("chmod utime", guard.changes_metadata),
    ):
        for name in names.split():
            wrap(os, name, around)
    for module, *how in NATIVE:
        after_import(module, guard.native(*how))  # type: ignore[arg-type]
    sys.addaudithook(guard.audit)
