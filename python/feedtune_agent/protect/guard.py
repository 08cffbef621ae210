"""Sends Python's file operations to the scratch layer, and refuses those that it cannot send."""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

from ..patching import after_import, wrap
from . import moving, native, segments
from .layer import Layer

if TYPE_CHECKING:
    from .protection import Policy

Function = Callable[..., Any]
WRITE_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC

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
    "os.chown": [(0, 3)],
    "os.setxattr": [(0, None)],
    "os.removexattr": [(0, None)],
}
# Programs that libraries start for facts or for compiling. Python has these guards too.
HARMLESS = re.compile(
    r"python[\d.]*|nvidia-smi|uname|lscpu|ldconfig|file|which|nvcc|ptxas(-\w+)?|ninja"
    r"|([\w.]+-)*(cc|gcc|[gc]\+\+)(-[\d.]+)?|clang.*"
)
# With one of these a Python loads no sitecustomize, and so no guards.
UNHOOKED = re.compile(r"-[bBdOqsuv]*[IES]\w*")


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and value != ""


def _like(given: Any, path: str) -> Any:
    """Some functions answer in the type of their path."""
    return os.fsencode(path) if isinstance(given, bytes) else path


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
        if shown != resolved or (not os.path.isabs(path) and self.layer.works_in_layer()):
            return _like(path, shown)
        return path if resolved == os.fsdecode(os.path.abspath(path)) else _like(path, shown)

    def writable(self, path: Any, keep: bool = False, new: bool = False) -> Any:
        if not _is_path(path):
            return path
        resolved = self.layer.resolve(path, follow=not new)
        return self.layer.to_create(resolved) if new else self.layer.to_write(resolved, keep)

    def fillable(self, path: Any) -> Any:
        """For native code that writes into a folder."""
        if not _is_path(path):
            return path
        os.makedirs(path, exist_ok=True)
        return os.path.dirname(self.writable(os.path.join(os.fsdecode(path), "new")))

    def open(self, original: Function, /, file: Any, mode: str = "r", *args: Any, **kw: Any) -> Any:
        if kw.get("opener") is not None and os.path.isdir(file):  # tempfile names only a folder
            return original(file, mode, *args, **kw)
        if set(mode) & set("wax+"):
            return original(self.writable(file, "w" not in mode, "x" in mode), mode, *args, **kw)
        return original(self.readable(file), mode, *args, **kw)

    def os_open(self, original: Function, path: Any, flags: int, *args: Any, **kw: Any) -> Any:
        if kw.get("dir_fd") is not None:
            path = self.layer.resolve(path, False, kw.pop("dir_fd"))
        if flags & WRITE_FLAGS and not flags & os.O_DIRECTORY:
            path = self.writable(path, not flags & os.O_TRUNC, bool(flags & os.O_EXCL))
        else:
            path = self.readable(path, not flags & os.O_NOFOLLOW)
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

    def creates(self, original: Function, path: Any, *args: Any, **kw: Any) -> None:
        path = self.layer.resolve(path, False, kw.pop("dir_fd", None))
        original(self.layer.to_create(path), *args, **kw)

    def chdir(self, original: Function, path: Any) -> None:
        original(self.readable(path))

    def getcwd(self, original: Function) -> Any:
        folder = original()
        shown = self.layer.shown_as(os.fsdecode(folder))
        return os.fsencode(shown) if isinstance(folder, bytes) else shown

    def popen(self, original: Function, *args: Any, **kw: Any) -> None:
        if kw.get("cwd") is not None:
            kw["cwd"] = self.readable(kw["cwd"])
        original(*args, **kw)

    def truncate(self, original: Function, path: Any, length: int) -> None:
        original(self.writable(path, keep=True), length)

    def link(self, original: Function, src: Any, dst: Any, **kw: Any) -> None:
        source = self.layer.resolve(src, False, kw.get("src_dir_fd"))
        target = self.layer.to_create(self.layer.resolve(dst, False, kw.get("dst_dir_fd")))
        source = self.layer.to_read(source)
        # A second name for the user's own file would be a way to write to it.
        is_ours = self.layer.is_allowed(source)
        original(source, target) if is_ours else moving.copy(source, target)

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
        if isinstance(path, int):
            if not self._is_users(path):
                original(path, *args, **kw)
            return
        follow = kw.get("follow_symlinks", True)
        shown = self.layer.to_read(self.layer.resolve(path, follow, kw.pop("dir_fd", None)))
        if self.layer.is_allowed(shown):
            original(shown, *args, **kw)
            return
        os.lstat(shown)  # raises if there is no such file; the user's own stays as it is
        if self.layer.over_overlay:
            with contextlib.suppress(OSError):
                original(shown, *args, **kw)

    def _is_users(self, descriptor: int) -> bool:
        try:
            path = os.readlink(f"/proc/self/fd/{descriptor}")
        except OSError:
            return False
        return not self.layer.over_overlay and not self.layer.is_allowed(path)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Sees every operation after its redirection, and so all that escaped it."""
        if event == "open":
            if arguments[2] & WRITE_FLAGS and not os.path.isdir(arguments[0]):
                self._refuse(arguments[0], True, None)
        elif event in CHANGES:
            follow = event in ("os.truncate", "os.chmod")
            for path, dir_fd in CHANGES[event]:
                self._refuse(arguments[path], follow, None if dir_fd is None else arguments[dir_fd])
        elif event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
            program = "sh" if event == "os.system" else os.path.basename(os.fsdecode(arguments[0]))
            if not self.kernel_refuses and not _is_harmless(program, arguments):
                reason = "Permission denied: nothing here can guard the writes of this program"
                raise PermissionError(errno.EACCES, f"{reason} (see --protection)", program)

    def _refuse(self, path: Any, follow: bool, dir_fd: int | None) -> None:
        if _is_path(path) and not self.layer.is_allowed(self.layer.resolve(path, follow, dir_fd)):
            reason = "Permission denied: feedtune protects this path (see --allow-write)"
            raise PermissionError(errno.EACCES, reason, os.fsdecode(path))


def _is_harmless(program: str, arguments: tuple[Any, ...]) -> bool:
    if program.startswith("python"):
        for word in map(os.fsdecode, arguments[1][1:]):
            if UNHOOKED.fullmatch(word):
                return False
            if word in ("-c", "-m") or not word.startswith("-"):
                break
    return HARMLESS.fullmatch(program) is not None


def install(policy: Policy) -> None:
    over_overlay = policy["kind"] == "overlay"
    layer = Layer(policy["scratch"], policy["allowed"], not policy["shared_memory"], over_overlay)
    guard = Guard(layer, policy["kind"] != "python")
    wrap(builtins, "open", guard.open)
    wrap(io, "open", guard.open)
    for names, around in (
        ("open", guard.os_open),
        ("stat access listxattr getxattr statvfs", guard.reads(follow=True)),
        ("lstat readlink", guard.reads(follow=False)),
        ("listdir", guard.listdir),
        ("scandir", guard.scandir),
        ("mkdir mkfifo mknod", guard.creates),
        ("chdir", guard.chdir),
        ("getcwd getcwdb", guard.getcwd),
        ("truncate", guard.truncate),
        ("link", guard.link),
        ("remove unlink rmdir", guard.remove),
        ("rename replace", guard.rename),
        ("symlink", guard.symlink),
        ("chmod fchmod chown fchown utime setxattr removexattr", guard.changes_metadata),
    ):
        for name in names.split():
            wrap(os, name, around)
    after_import("subprocess", lambda module: wrap(module.Popen, "__init__", guard.popen))
    updatable = functools.partial(guard.writable, keep=True)
    native.install(native.Redirects(guard.readable, guard.writable, updatable, guard.fillable))
    segments.install(layer)
    if not over_overlay:  # which takes or refuses all that escapes
        sys.addaudithook(guard.audit)
