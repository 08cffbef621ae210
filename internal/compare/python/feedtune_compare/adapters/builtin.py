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
from pathlib import Path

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
    request = {"Shards": data.own_shards(".tar"), "Classes": data.classes, "Options": options}
    pipes = subprocess.PIPE
    with subprocess.Popen([data.feedtune, "feed"], stdin=pipes, stdout=pipes) as loader:
        assert loader.stdin and loader.stdout
        with contextlib.suppress(OSError):
            fcntl.fcntl(loader.stdout, F_SETPIPE_SZ, 1 << 20)
        loader.stdin.write(json.dumps(request).encode())
        loader.stdin.close()
        while header := loader.stdout.read(8):
            (count,) = struct.unpack("=q", header)
            labels = memoryview(loader.stdout.read(8 * count)).cast("q")
            pixels = memoryview(loader.stdout.read(count * data.side**2 * 3))
            yield pixels.cast("B", (count, data.side, data.side, 3)), labels
    if loader.returncode:
        raise RuntimeError("the built-in loader failed; --verbose shows why")
