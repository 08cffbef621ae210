"""Library functions whose result follows from a file and their arguments."""

from __future__ import annotations

import functools
import io
from typing import Any, Callable

from ..patching import after_import, wrap
from . import memo


def descriptor_of(file: Any) -> int | None:
    """Returns that of an open file which gives its bytes as they are on the disk."""
    is_plain = type(file) is io.BufferedReader and type(file.raw) is io.FileIO
    return file.fileno() if is_plain and not file.closed else None


def _npz_member(read: Callable[..., Any], archive: Any, name: Any) -> Any:
    """An array that is not compressed is read as quickly from its own file."""
    fd = descriptor_of(getattr(archive.zip, "fp", None))
    if fd is None or not any(member.compress_type for member in archive.zip.filelist[:4]):
        return read(archive, name)
    arguments = name, archive.allow_pickle
    return memo.decoded("decompressed arrays", fd, arguments, lambda: read(archive, name))


def _volume(read: Callable[..., Any], proxy: Any, slicer: Any) -> Any:
    path, call = proxy.file_like, functools.partial(read, proxy, slicer)
    if type(slicer) is not tuple or slicer or not str(path).endswith((".gz", ".bz2", ".zst")):
        return call()
    layout = proxy._shape, proxy._dtype, proxy._offset, proxy.order
    return memo.decoded("decompressed volumes", path, layout, call)


def _audio(load: Callable[..., Any], path_or_fd: Any, *args: Any, **kwargs: Any) -> Any:
    """lhotse passes the path by its name."""
    return memo.decoder("decoded audio")(load, path_or_fd, *args, **kwargs)


def _has_no_target(path: Any, *args: Any, **kwargs: Any) -> bool:
    """Whether the call makes its own result, and fills no array of the caller's."""
    return not any(hasattr(value, "shape") for value in (*args, *kwargs.values()))


def _is_only_read(path: Any, *args: Any, **kwargs: Any) -> bool:
    return not kwargs.get("mmap")


_frames = memo.decoder("decoded video frames", lambda *_, **kw: "decoder_cache" not in kw)

FUNCTIONS = {
    ("lerobot.datasets.video_utils", "decode_video_frames_pyav"): _frames,
    ("lerobot.datasets.video_utils", "decode_video_frames_torchcodec"): _frames,
    ("lhotse.audio.backend", "soundfile_load"): _audio,
    ("cv2", "imread"): memo.decoder("decoded images", _has_no_target),
    ("numpy", "genfromtxt"): memo.decoder("parsed text files"),
    ("numpy", "loadtxt"): memo.decoder("parsed text files"),
    ("soundfile", "read"): memo.decoder("decoded audio", _has_no_target),
    ("torch", "load"): memo.decoder("loaded tensors", _is_only_read),
}


def install() -> None:
    after_import("numpy", lambda m: wrap(m.lib.npyio.NpzFile, "__getitem__", _npz_member))
    after_import("nibabel.arrayproxy", lambda m: wrap(m.ArrayProxy, "_get_unscaled", _volume))
