"""Tells from the sampled stacks which stages of loading and which of the user's lines are slow."""

from __future__ import annotations

import functools
import linecache
import os
import re
from collections import Counter
from typing import Any

from ..protocol import Opened, Place, Profile, Row
from ..source import is_library
from . import payload
from .sampler import Frame, Recording, Stack, is_ours

IDLE, RECEIVING = "idle", "receiving"
# These are tried on a function's name, then on the line that it is at, then on its file.
PATTERNS = {
    "collating": re.compile(r"collate|torch\.stack|pad_sequence"),
    "decoding": re.compile(
        r"decod|decompress|imread|read_image|\bloads\b|loadtxt|read_csv|sf_read|\b_cdata_io"
        r"|PIL/(ImageFile|\w+Plugin)|/(json|gzip|yaml|xml)\b"
    ),
    "transforming": re.compile(r"transform|augment|resize|tokeniz|normaliz"),
    "reading": re.compile(
        r"(?<![a-z])(read|recv|download|urlopen|open|sleep)|/(http|socket|ssl|tarfile|fsspec)\b"
    ),
}
# These bounds keep a profile within one packet.
MOST_ROWS, MOST_OPENS, MOST_CHARACTERS = 48, 4, 100


class Summary:
    """It sums up the recordings of one process, or of one loader."""

    def __init__(self, is_worker: bool) -> None:
        self._is_worker = is_worker
        self._times: dict[tuple[str, str, Frame | None], list[float]] = {}
        self._opens: Counter[tuple[bytes, Frame | None]] = Counter()
        self.samples = self._weighed = self._bytes = self._bytes_read = 0
        self._has_byte_floats = False

    def add(self, recording: Recording, stage_of: Any = None) -> None:
        """`stage_of` returns a stack's loading frames, and their stage if it knows that."""
        for whole, figures in list(recording.times.items()):
            stack, stage = stage_of(whole) if stage_of else (whole, "")
            stack = tuple(frame for frame in stack if not is_ours(frame))
            innermost = f"{os.path.basename(stack[0][0])}:{stack[0][3]}" if stack else ""
            key = stage or _stage_of(stack), innermost, _users(stack)
            sums = self._times.setdefault(key, [0.0, 0.0])
            sums[:] = map(sum, zip(sums, figures))
        self._bytes_read += recording.bytes_read
        for (path, stack), count in list(recording.opens.items()):
            self._opens[path, _users(stack)] += count

    def add_batch(self, batch: Any, samples: int) -> None:
        weight = payload.weigh(batch)
        self._bytes += round(weight["shared_bytes"] + weight["private_bytes"])
        self._weighed += samples
        self._has_byte_floats = self._has_byte_floats or payload.has_byte_floats(batch)

    def profile(self, cpu: float = 0, own_cpu: float = 0) -> Profile:
        largest = sorted(self._times.items(), key=lambda pair: -pair[1][0])
        rest: dict[tuple[str, str, Frame | None], list[float]] = {}
        for (stage, *_), figures in largest[MOST_ROWS:]:
            sums = rest.setdefault((stage, "", None), [0.0, 0.0])
            sums[:] = map(sum, zip(sums, figures))
        rows = [
            Row(stage=s, innermost=i, place=_place(f), seconds=a, blocked=b)
            for (s, i, f), (a, b) in [*largest[:MOST_ROWS], *rest.items()]
        ]
        opens = [
            Opened(path=_text(os.fsdecode(path))[-MOST_CHARACTERS:], place=_place(frame), count=n)
            for (path, frame), n in self._opens.most_common(MOST_OPENS)
        ]
        return Profile(
            event="profile",
            worker=self._is_worker,
            rows=rows,
            opens=opens,
            samples=self.samples,
            bytes_read=self._bytes_read,
            sample_bytes=self._bytes / max(1, self._weighed),
            has_byte_floats=self._has_byte_floats,
            cpu=cpu,
            own_cpu=own_cpu,
        )


def _users(stack: Stack) -> Frame | None:
    return next((frame for frame in stack if not is_library(frame[0])), None)


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()


def _place(frame: Frame | None) -> Place | None:
    if frame is None:
        return None
    file, function, first, line = frame
    source = linecache.getline(file, line).partition("  #")[0].strip()
    # A text that is cut off may hide that a secret in it is one.
    source = source if len(source) <= 2 * MOST_CHARACTERS else ""
    name = _text(os.path.basename(file))
    return Place(file=name, function=function, first_line=first, line=line, source=_text(source))


@functools.lru_cache(maxsize=4096)
def _stage_of(stack: Stack) -> str:
    for place, (file, name, _, line) in enumerate(stack):
        # A line says nothing where it calls a function of the user's, which has a name of its own.
        is_telling = not place or (not is_library(file) and is_library(stack[place - 1][0]))
        source = linecache.getline(file, line) if is_telling else ""
        source = re.sub(r"\w+=[\w.]+", "", source).lower()  # what is passed on does not run here
        texts = (source, name.lower(), file) if is_library(file) else (name.lower(), source)
        for text in texts:
            for stage, pattern in PATTERNS.items():
                if pattern.search(text):
                    return stage
    return "transforming"
