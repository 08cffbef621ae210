# /// script
# dependencies = []
# [tool.feedtune]
# imports = []
# modes = ["remote", "s3", "filter", "ranks"]
# least-workers = 1
# ///
"""feedtune's own loader, on tar shards. It is Go, so its batches come through a pipe."""

from __future__ import annotations

import contextlib
import fcntl
import json
import random
import struct
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from feedtune_compare.data import SHUFFLE, Data
from feedtune_compare.source import Source, write_tars

F_SETPIPE_SZ = 1031


def write(source: Source, folder: Path) -> None:
    write_tars(source, folder)


def make_loader(
    data: Data, workers: int = 1, prefetch: int = 2
) -> Iterator[tuple[memoryview, memoryview]]:
    options = {"Workers": workers, "Prefetch": prefetch, "BatchSize": data.batch_size}
    options |= {"Side": data.side, "ShuffleBuffer": SHUFFLE, "Seed": random.randrange(2**31)}
    shards = data.own_shards(".tar")
    if data.is_remote and len(shards) > 1:  # each source of its own would cost a request
        shards = [data.location + "/{" + ",".join(s.rpartition("/")[2] for s in shards) + "}"]
    request = {"Shards": shards, "Classes": data.classes, "Options": options}
    pipe = subprocess.PIPE
    with subprocess.Popen([data.feedtune, "feed"], stdin=pipe, stdout=pipe) as loader:
        assert loader.stdin and loader.stdout
        with contextlib.suppress(OSError):
            fcntl.fcntl(loader.stdout, F_SETPIPE_SZ, 1 << 20)
        with loader.stdin:
            loader.stdin.write(json.dumps(request).encode())
        with ThreadPoolExecutor(1) as reader:  # it empties the pipe during the step
            upcoming = reader.submit(_read, loader.stdout, data.side)
            try:
                while batch := upcoming.result():
                    upcoming = reader.submit(_read, loader.stdout, data.side)
                    yield batch
            except BaseException:
                loader.kill()
                raise
    if loader.returncode:
        raise RuntimeError("the built-in loader failed; --verbose shows why")


def _read(pipe: IO[bytes], side: int) -> tuple[memoryview, memoryview] | None:
    if not (header := pipe.read(8)):
        return None
    (count,) = struct.unpack("=q", header)
    labels = memoryview(pipe.read(8 * count)).cast("q")
    return memoryview(pipe.read(count * side * side * 3)).cast("B", (count, side, side, 3)), labels
