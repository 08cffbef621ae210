"""Renames and links by copying, where a scratch layer makes one file system look like several."""

from __future__ import annotations

import errno
import os
import stat
from typing import Any, Callable

from ..patching import wrap

# Taken before the guard replaces them.
_lstat, _mkdir, _listdir, _open = os.lstat, os.mkdir, os.listdir, open
_unlink, _rmdir, _rename, _readlink = os.unlink, os.rmdir, os.rename, os.readlink
_symlink, _chmod, _utime = os.symlink, os.chmod, os.utime


def copy(source: str, target: str) -> None:
    """Copies a file or a link to a name that is free."""
    info = _lstat(source)
    if stat.S_ISLNK(info.st_mode):
        _symlink(_readlink(source), target)
        return
    with _open(source, "rb") as old, _open(target, "xb") as new:
        while chunk := old.read(1 << 20):
            new.write(chunk)
    _chmod(target, stat.S_IMODE(info.st_mode))
    _utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))


def move(source: str, target: str) -> None:
    try:
        _rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    else:
        return
    mode = _lstat(source).st_mode
    if not stat.S_ISDIR(mode):
        partial = f"{os.path.dirname(target) or '.'}/.{os.urandom(8).hex()}"
        copy(source, partial)
        _rename(partial, target)  # so that no reader sees half of it
        _unlink(source)
        return
    try:
        _mkdir(target, stat.S_IMODE(mode))
    except FileExistsError:
        _rmdir(target)  # raises unless it is an empty folder, as a rename does
        _mkdir(target, stat.S_IMODE(mode))
    for name in _listdir(source):
        move(f"{source}/{name}", f"{target}/{name}")
    _rmdir(source)


def _falling_back_on(fallback: Callable[[str, str], None]) -> Callable[..., None]:
    def located(path: Any, folder: int | None) -> str:
        base = "" if folder is None else f"/proc/self/fd/{folder}"
        return os.path.join(base, os.fsdecode(path)).rstrip("/")

    def around(original: Callable[..., None], src: Any, dst: Any, **kw: Any) -> None:
        try:
            original(src, dst, **kw)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            fallback(located(src, kw.get("src_dir_fd")), located(dst, kw.get("dst_dir_fd")))

    return around


def install() -> None:
    for name, fallback in (("rename", move), ("replace", move), ("link", copy)):
        wrap(os, name, _falling_back_on(fallback))
