# /// script
# dependencies = []
# [tool.feedtune]
# imports = []
# modes = ["remote", "s3", "filter", "ranks"]
# least-workers = 1
# ///
"""feedtune's own loader, on tar shards. It is Go, so its batches come through shared memory."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import json
import mmap
import os
import random
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from feedtune_compare.data import SHUFFLE, Data
from feedtune_compare.source import Source, write_tars

# The loader fills one while the step reads the other.
SLOTS = 2


def write(source: Source, folder: Path) -> None:
    write_tars(source, folder)


def make_loader(
    data: Data, workers: int = 1, prefetch: int = 2
) -> Iterator[tuple[memoryview, memoryview]]:
    """A batch is valid until the next is asked for, as those of DALI and FFCV are."""
    options = {"Workers": workers, "Prefetch": prefetch, "BatchSize": data.batch_size}
    options |= {"Side": data.side, "ShuffleBuffer": SHUFFLE, "Seed": random.randrange(2**31)}
    shards = data.own_shards(".tar")
    if data.is_remote and len(shards) > 1:  # each source of its own would cost a request
        shards = [data.location + "/{" + ",".join(s.rpartition("/")[2] for s in shards) + "}"]
    request = {"Shards": shards, "Classes": data.classes, "Options": options, "Slots": SLOTS}
    image_bytes, pipe = data.side * data.side * 3, subprocess.PIPE
    # Some builds of Python lack `os.memfd_create`.
    with open(ctypes.CDLL(None).memfd_create(b"batches", 1), "r+b") as shared:
        shared.truncate(SLOTS * data.batch_size * image_bytes)
        slots, fd = memoryview(mmap.mmap(shared.fileno(), 0)), shared.fileno()
        loader = subprocess.Popen([data.feedtune, "feed"], stdin=pipe, stdout=pipe, pass_fds=[fd])
    with loader:
        assert loader.stdin and loader.stdout
        requests = loader.stdin.fileno()
        try:
            os.write(requests, json.dumps({**request, "Descriptor": fd}).encode())
            for slot in itertools.cycle(range(SLOTS)):
                if not (header := loader.stdout.read(8)):
                    break
                (count,) = struct.unpack("=q", header)
                labels = memoryview(loader.stdout.read(8 * count)).cast("q")
                images = slots[slot * data.batch_size * image_bytes :][: count * image_bytes]
                yield images.cast("B", (count, data.side, data.side, 3)), labels
                with contextlib.suppress(BrokenPipeError):  # it has written its last batch
                    os.write(requests, b".")
        except BaseException:
            loader.kill()
            raise
    if loader.returncode:
        raise RuntimeError("the built-in loader failed; --verbose shows why")
