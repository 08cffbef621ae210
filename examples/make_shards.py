"""Writes the same synthetic photos as tar shards and as Parquet, to try streaming on.

python examples/make_shards.py shards --shards 16 --samples 500
feedtune serve shards --latency 30ms --bandwidth 100MB
"""

from __future__ import annotations

import argparse
import io
import tarfile
from pathlib import Path

import numpy
import pyarrow
import pyarrow.parquet
from PIL import Image

ROW_GROUP = 100


def photo(random: numpy.random.Generator, side: int) -> bytes:
    """Blurred noise with some grain compresses about as well as a photograph."""
    coarse = Image.fromarray(random.integers(0, 224, (8, 8, 3), dtype=numpy.uint8))
    grain = random.integers(0, 32, (side, side, 3), dtype=numpy.uint8)
    encoded = io.BytesIO()
    Image.fromarray(numpy.array(coarse.resize((side, side))) + grain).save(
        encoded, "JPEG", quality=90
    )
    return encoded.getvalue()


def write_shard(stem: Path, ids: range, side: int) -> None:
    random = numpy.random.default_rng(ids.start)
    photos = [photo(random, side) for _ in ids]
    labels = random.integers(0, 10, len(ids)).tolist()
    with tarfile.open(stem.with_suffix(".tar"), "w") as archive:
        for number, jpeg, label in zip(ids, photos, labels):
            for name, content in ((f"{number}.jpg", jpeg), (f"{number}.cls", b"%d" % label)):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    table = pyarrow.table({"id": list(ids), "jpg": photos, "cls": labels})
    pyarrow.parquet.write_table(table, stem.with_suffix(".parquet"), row_group_size=ROW_GROUP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shards", type=int, default=16)
    parser.add_argument("--samples", type=int, default=500, help="in each shard")
    parser.add_argument("--side", type=int, default=256, help="in pixels")
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    for shard in range(options.shards):
        ids = range(shard * options.samples, (shard + 1) * options.samples)
        write_shard(options.folder / f"train-{shard:03}", ids, options.side)


if __name__ == "__main__":
    main()
