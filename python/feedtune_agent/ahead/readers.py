"""Has the usual readers open a file's copy, under the file's own name."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from .. import failsafe
from ..patching import after_import, swapped, wrap
from .opening import Source, copy_of, from_source, noted_by

READING = ("r", "rb", "rt", "br", "tr")
COMPRESSED = (".gz", ".bz2", ".xz", ".lzma")
# FFmpeg reads other files, such as images and playlists, differently through a file object.
CONTAINERS = (".mp4", ".m4a", ".mov", ".mkv", ".webm", ".avi", ".flac", ".mp3", ".ogg", ".wav")
# HDF5 takes a file's content only under a name that does not exist.
IN_MEMORY, MOST_LINKS = "/dev/null/", 256
_hdf5_files: weakref.WeakSet[Any] = weakref.WeakSet()


def _open(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
    is_plain = 0 < len(args) < 7 and kwargs.keys().isdisjoint({"closefd", "opener"})
    if not (is_plain and mode in READING) or (fd := copy_of(args[0])) is None:
        return call(*args, **kwargs)
    unused = [fd]
    try:
        return call(*args, **kwargs, opener=lambda *_: unused.pop())
    finally:
        for fd in unused:
            os.close(fd)


def _with_copy(file: Any, on_copy: Callable[[int], Any], plain: Callable[[], Any]) -> Any:
    """A call that fails is repeated on the source, so that its error is the plain job's."""
    if (fd := copy_of(file)) is None:
        return plain()
    try:
        result = on_copy(fd)
    except Exception as error:
        if failsafe.is_the_jobs(error):
            raise
        result = None
    finally:
        os.close(fd)
    return plain() if result is None else result


def _by_path(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    plain = functools.partial(call, *args, **kwargs)
    if not args or not isinstance(args[0], (str, os.PathLike)) or str(args[0]).endswith(COMPRESSED):
        return plain()
    return _with_copy(args[0], lambda fd: call(f"/proc/self/fd/{fd}", *args[1:], **kwargs), plain)


def _sound(call: Callable[..., Any], sound: Any, file: Any, *args: Any) -> Any:
    if sound.mode != "r":
        return call(sound, file, *args)
    return _by_path(lambda path: call(sound, path, *args), file)


class _NamedFile(io.FileIO):
    def __del__(self) -> None:
        self.close()  # its container never does


def _video(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    plain = functools.partial(call, *args, **kwargs)
    mode = args[1] if len(args) > 1 else kwargs.get("mode")
    is_plain = 0 < len(args) < 3 and kwargs.keys() <= {"mode", "metadata_errors"}
    if not (is_plain and mode in (None, "r") and str(args[0]).lower().endswith(CONTAINERS)):
        return plain()

    def on_copy(fd: int) -> Any:
        file = _NamedFile(os.dup(fd))
        file.name = str(args[0])
        return call(file, *args[1:], **kwargs)

    return _with_copy(args[0], on_copy, plain)


def _hdf5(call: Callable[..., Any], name: bytes, mode: str, *args: Any, **kwargs: Any) -> Any:
    plain, h5py = functools.partial(call, name, mode, *args, **kwargs), sys.modules["h5py"]
    is_plain = mode == "r" and len(args) > 1 and not kwargs.get("swmr")
    if not is_plain or args[1].get_driver() != h5py.h5fd.SEC2:
        return plain()

    def on_copy(fd: int) -> Any:
        access = args[1].copy()
        access.set_fapl_core(backing_store=False)
        with io.FileIO(fd, closefd=False) as file:
            access.set_file_image(file.readall())
        opened = h5py.h5f.open(os.fsencode(IN_MEMORY) + name, h5py.h5f.ACC_RDONLY, access)
        if not _is_self_contained(h5py.Group(opened)):
            return None
        _hdf5_files.add(opened)
        return opened

    # A job that keeps its files open would hold all their contents in each worker.
    keeps_files = sum(bool(file.valid) for file in list(_hdf5_files)) > 8
    return plain() if keeps_files else _with_copy(name, on_copy, plain)


def _is_self_contained(root: Any) -> bool:
    """HDF5 looks for the other files that one refers to in that one's folder."""
    h5py, links = sys.modules["h5py"], list[Any]()

    def note(name: bytes, about: Any) -> bool | None:
        links.append((name, about.type))
        return len(links) > MOST_LINKS or None

    root.id.links.visit(note, info=True)
    if len(links) > MOST_LINKS or any(kind == h5py.h5l.TYPE_EXTERNAL for _, kind in links):
        return False
    members = (root[name] for name, kind in links if kind == h5py.h5l.TYPE_HARD)
    return not any(isinstance(m, h5py.Dataset) and (m.is_virtual or m.external) for m in members)


def _patch_hdf5(h5py: Any) -> None:
    named = h5py.File.filename
    h5py.File.filename = named.getter(lambda file: named.fget(file).removeprefix(IN_MEMORY))
    wrap(sys.modules["h5py._hl.files"], "make_fid", _hdf5)


FUNCTIONS = {
    ("builtins", "open"): _open,
    ("io", "open"): _open,
    ("tarfile", "bltn_open"): _open,
    ("av", "open"): _video,
    ("cv2", "imread"): _by_path,
    ("numpy", "genfromtxt"): _by_path,
    ("numpy", "loadtxt"): _by_path,
    ("torchvision.io", "read_file"): _by_path,
    ("torchvision.io.image", "read_file"): _by_path,
}


@functools.cache
def install() -> None:
    after_import("h5py", _patch_hdf5)
    after_import("soundfile", lambda m: wrap(m.SoundFile, "_open", _sound))


@contextlib.contextmanager
def reading_from(source: Source) -> Iterator[None]:
    install()
    with swapped(FUNCTIONS), from_source(source):
        yield


@contextlib.contextmanager
def noting_opens(note: Callable[[bytes], None]) -> Iterator[None]:
    with swapped(FUNCTIONS), noted_by(note):
        yield
