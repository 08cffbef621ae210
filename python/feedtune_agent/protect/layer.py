"""A scratch layer over the file system, for machines whose kernel gives no overlay."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
from typing import Any

from . import moving

# Taken before the guard replaces them.
_lstat, _mkdir, _listdir, _open = os.lstat, os.mkdir, os.listdir, open
_unlink, _rmdir, _readlink, _getcwd = os.unlink, os.rmdir, os.readlink, os.getcwd
MAX_LINKS = 40
SHARED_MEMORY = "/dev/shm/"


def _exists(path: str) -> bool:
    try:
        _lstat(path)
    except OSError:
        return False
    return True


def _is_dir(path: str) -> bool:
    try:
        return _lstat(path).st_mode & 0o170000 == 0o040000
    except OSError:
        return False


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Layer:
    """Its state is on disk, so that all the script's processes share it."""

    def __init__(
        self, scratch: str, allowed: list[str], covers_shared_memory: bool, over_overlay: bool
    ) -> None:
        self.upper, self.gone, self.own = f"{scratch}/upper", f"{scratch}/gone", f"{scratch}/own-"
        self.allowed = tuple(f"{path.rstrip('/')}/" for path in allowed)
        self.covers_shared_memory, self.over_overlay = covers_shared_memory, over_overlay

    def is_allowed(self, path: str) -> bool:
        if f"{path}/".startswith(self.allowed):
            return True
        if self.covers_shared_memory and f"{path}/".startswith(SHARED_MEMORY):
            name = path[len(SHARED_MEMORY) :]
            is_heap = name.startswith(f"pym-{os.getpid()}-")  # of multiprocessing
            return is_heap or _exists(self.own + name)
        return f"{path}/".startswith(("/dev/", "/proc/", "/sys/"))

    def own_segment(self, path: str) -> None:
        _open(self.own + os.path.basename(path), "w").close()

    def _overlay_takes(self, path: str) -> bool:
        """It takes no write on a read-only mount, or to what is another owner's or group's."""
        while not _exists(path):
            if _exists(self.upper + path):
                return False
            path = os.path.dirname(path)
        if _exists(self._marker(path)) or (_exists(self.upper + path) and not _is_dir(path)):
            return False
        folder = path if _is_dir(path) else os.path.dirname(path)
        if os.statvfs(folder).f_flag & os.ST_RDONLY:
            return False
        device = _lstat(folder).st_dev
        while os.geteuid() != 0 and path != "/":
            info = _lstat(path)
            if _is_dir(path) and info.st_dev != device:
                break
            if (info.st_uid, info.st_gid) != (os.geteuid(), os.getegid()):
                return False
            path = os.path.dirname(path)
        return True

    def shown_as(self, path: str) -> str:
        """The name that the script knows a folder in the layer by."""
        return path[len(self.upper) :] if path.startswith(f"{self.upper}/") else path

    def works_in_layer(self) -> bool:
        return _getcwd().startswith(f"{self.upper}/")

    def is_empty(self) -> bool:
        return not _exists(self.upper)

    def resolve(self, path: Any, follow: bool = True, dir_fd: int | None = None) -> str:
        """Makes a path absolute and free of links, those in the layer included."""
        text = os.fsdecode(path)
        if not text.startswith("/"):
            base = _getcwd() if dir_fd in (None, -1) else _readlink(f"/proc/self/fd/{dir_fd}")
            text = f"{self.shown_as(base)}/{text}"
        done, waiting, links = "", text.split("/")[::-1], 0
        while waiting:
            name = waiting.pop()
            if name == "..":
                done = done.rpartition("/")[0]
            elif name not in ("", "."):
                target = self._link(f"{done}/{name}") if follow or waiting else None
                if target is None or links == MAX_LINKS:
                    done = f"{done}/{name}"
                else:
                    done, links = "" if target.startswith("/") else done, links + 1
                    waiting += target.split("/")[::-1]
        return done or "/"

    def _link(self, path: str) -> str | None:
        if path.startswith(("/proc/", "/dev/")) and not path.startswith(SHARED_MEMORY):
            return None
        try:
            return _readlink(self.to_read(path))
        except OSError:
            return None

    def _marker(self, path: str) -> str:
        return f"{self.gone}/{hashlib.sha256(os.fsencode(path)).hexdigest()}"

    def _is_real(self, path: str) -> bool:
        """Whether the user's own file still shows through. Folders are removed empty."""
        return _exists(path) and not _exists(self._marker(path))

    def to_read(self, path: str) -> str:
        shadow = self.upper + path
        if self.is_allowed(path) or (
            self._is_real(path) and (_is_dir(path) or not _exists(shadow))
        ):
            return path
        return shadow

    def to_write(self, path: str, keep: bool = False) -> str:
        """With `keep`, the user's file is copied into the layer first."""
        if self.is_allowed(path) or (self.over_overlay and self._overlay_takes(path)):
            return path
        shadow, parent = self.upper + path, os.path.dirname(path)
        if not _is_dir(self.to_read(parent)):
            raise _error(errno.ENOENT, path)
        os.makedirs(self.upper + parent, exist_ok=True)
        if keep and not _exists(shadow) and self._is_real(path):
            moving.copy(path, shadow)
        return shadow

    def to_create(self, path: str) -> str:
        if _exists(self.to_read(path)):
            raise _error(errno.EEXIST, path)
        return self.to_write(path)

    def names(self, path: str) -> list[str]:
        found = set(_listdir(self.to_read(path)))
        if not self.is_allowed(path):
            if _is_dir(self.upper + path):
                found.update(_listdir(self.upper + path))
            if _exists(self.gone):
                found = {name for name in found if _exists(self.to_read(f"{path}/{name}"))}
        return sorted(found)

    def remove(self, path: str) -> None:
        shown = self.to_read(path)
        if not _exists(shown):
            raise _error(errno.ENOENT, path)
        if _is_dir(shown) and self.names(path):
            raise _error(errno.ENOTEMPTY, path)
        erase = _rmdir if _is_dir(shown) else _unlink
        if self.is_allowed(path):
            erase(path)
            return
        if _exists(self.upper + path):
            erase(self.upper + path)
        if self.over_overlay:
            with contextlib.suppress(OSError):  # what it will not remove is hidden below
                erase(path)
        if _exists(path):
            os.makedirs(self.gone, exist_ok=True)
            os.makedirs(self.upper, exist_ok=True)
            _open(self._marker(path), "w").close()

    def rename(self, source: str, target: str) -> None:
        if source == target:
            return
        if _is_dir(self.to_read(source)):
            if _exists(self.to_read(target)):
                self.remove(target)
            _mkdir(self.to_write(target))
            for name in self.names(source):
                self.rename(f"{source}/{name}", f"{target}/{name}")
        else:
            moving.move(self.to_write(source, keep=True), self.to_write(target))
        if _exists(self.to_read(source)):
            self.remove(source)
