"""Tells from a stack which stage of loading it is in."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sysconfig
from types import FrameType

# The stage, the user's innermost function, and the innermost line.
Place = tuple[str, str, str]
ELSEWHERE = "idle", "", ""
LIBRARIES = (sysconfig.get_path("stdlib"), "<")
# These are tried on a function's name, then on the line that it is at, then on its file.
PATTERNS = {
    "collating": re.compile(r"collate|torch\.stack|pad_sequence"),
    "decoding": re.compile(
        r"decod|decompress|imread|read_image|\bloads\b|PIL/(ImageFile|\w+Plugin)|/(json|gzip)\b"
    ),
    "transforming": re.compile(r"transform|augment|resize|tokeniz|normaliz"),
    "reading": re.compile(
        r"(?<![a-z])(read|recv|download|urlopen|open|sleep)|/(http|socket|ssl|tarfile|fsspec)\b"
    ),
}


def place_of(frames: list[FrameType], is_worker: bool) -> Place:
    """Takes the frames from the innermost on."""
    names = [frame.f_code.co_name for frame in frames]
    # A forked worker still has its parent's frames below its own.
    entry = "_worker_loop" if is_worker else "_next"
    ours = [
        i
        for i, frame in enumerate(frames)
        if names[i] == entry and (is_worker or "feedtune_agent" in frame.f_code.co_filename)
    ]
    frames = frames[: ours[0]] if ours else []
    if not frames or "feedtune_agent" in frames[-1].f_code.co_filename:
        return ELSEWHERE
    if is_worker and frames[-1].f_code.co_name != "fetch":
        return ELSEWHERE
    line = f"{frames[0].f_code.co_filename}:{frames[0].f_lineno}"
    if "_try_get_data" in names[: len(frames)]:
        return "receiving", "", line
    # A line says nothing where it calls a function of the user's, which has a name of its own.
    lines = [frames[0].f_lineno] + [
        0 if _is_users(inner.f_code.co_filename) else outer.f_lineno
        for inner, outer in zip(frames, frames[1:])
    ]
    found = (
        _stage_of(f.f_code.co_name, f.f_code.co_filename, n or 0) for f, n in zip(frames, lines)
    )
    stage = next(filter(None, found), "transforming")
    code = next((f.f_code for f in frames if _is_users(f.f_code.co_filename)), None)
    if code is None:
        return stage, "", line
    return (
        stage,
        f"{code.co_name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})",
        line,
    )


def settle(stage: str, blocked_share: float) -> str:
    """A line that mostly blocks waits for data, whatever it is called."""
    if stage == "idle" or blocked_share < 0.6:
        return stage
    return "idle" if stage == "receiving" else "reading"


@functools.cache
def _stage_of(name: str, file: str, line: int) -> str:
    source = linecache.getline(file, line) if _is_users(file) else ""
    source = re.sub(r"\w+=[\w.]+", "", source)  # what is only passed on does not run here
    for text in (name.lower(), source.lower(), "" if _is_users(file) else file):
        for stage, pattern in PATTERNS.items():
            if pattern.search(text):
                return stage
    return ""


def _is_users(file: str) -> bool:
    return not file.startswith(LIBRARIES) and not re.search(r"-packages/|feedtune_agent/", file)
