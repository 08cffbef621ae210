"""Writes the samples in a library's format, and checks the first batch that it reads back."""

from __future__ import annotations

import dataclasses
import json
import sys
from pathlib import Path

from .data import Data
from .factory import load_adapter
from .source import Source


def main() -> None:
    setup, folder = json.loads(sys.argv[1]), sys.argv[2]
    adapter = load_adapter(setup)
    data = dataclasses.replace(Data(**setup["data"]), location=folder, classes=None)
    if hasattr(adapter, "write"):
        print("feedtune-writing", flush=True)
        adapter.write(Source(data.samples, data.shard_samples), Path(folder))
        print("feedtune-written", flush=True)
    else:
        data = dataclasses.replace(data, location=data.samples)
    images, labels = next(iter(adapter.make_loader(data)))
    wanted = (len(labels), data.side, data.side, 3)
    if tuple(images.shape) != wanted:
        sys.exit(f"its images have the shape {tuple(images.shape)}; make it {wanted}")


if __name__ == "__main__":
    main()
