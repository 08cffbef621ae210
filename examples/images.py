"""A PyTorch DataLoader that decodes JPEGs from tar shards.

    feedtune tune examples/images.py:make_loader

It needs torch and Pillow. The first run writes 10 MB of shards to the temporary folder.
"""

from __future__ import annotations

import functools
import io
import os
import random
import tarfile
import tempfile
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

SHARDS = 4
IMAGES_PER_SHARD = 128
SIDE = 256
CROP = 64
# Each image is read this often in an epoch, to stand in for a large dataset.
REPEATS = 500

Sample = tuple[torch.Tensor, int]


def make_loader(
    num_workers: int = 0,
    prefetch_factor: int | None = None,
    batch_size: int = 16,
    buffer_size: int = 4096,
    pin_memory: bool = False,
    persistent_workers: bool = False,
) -> DataLoader[Sample]:
    """feedtune searches the first four arguments, and the others when --param names them."""
    return DataLoader(
        ShardedImages(ensure_shards(), buffer_size),
        batch_size=batch_size,
        shuffle=True,
        num_workers=num_workers,
        prefetch_factor=prefetch_factor,
        pin_memory=pin_memory,
        persistent_workers=persistent_workers,
    )


class ShardedImages(Dataset[Sample]):
    """Reads members of tar shards by their offset, `buffer_size` bytes at a time."""

    def __init__(self, shards: list[Path], buffer_size: int) -> None:
        self.buffer_size = buffer_size
        self.members = [member for shard in shards for member in index_shard(shard)]

    def __len__(self) -> int:
        return len(self.members) * REPEATS

    def __getitem__(self, index: int) -> Sample:
        shard, offset, size, label = self.members[index % len(self.members)]
        data = bytearray()
        with open(shard, "rb", buffering=0) as file:
            file.seek(offset)
            for _ in range(0, size, self.buffer_size):
                data += file.read(self.buffer_size)
        image = Image.open(io.BytesIO(data[:size])).convert("RGB").resize((CROP, CROP))
        pixels = torch.frombuffer(bytearray(image.tobytes()), dtype=torch.uint8)
        return pixels.view(CROP, CROP, 3).permute(2, 0, 1), label


@functools.cache  # the factory is called once for each trial
def index_shard(shard: Path) -> list[tuple[Path, int, int, int]]:
    with tarfile.open(shard) as archive:
        return [(shard, m.offset_data, m.size, int(m.name.split("/")[0])) for m in archive]


def ensure_shards() -> list[Path]:
    folder = Path(tempfile.gettempdir()) / f"feedtune-example-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    shards = [folder / f"shard-{number}.tar" for number in range(SHARDS)]
    for number, shard in enumerate(shards):
        if not shard.exists():
            partial = shard.with_suffix(f".{os.getpid()}")
            write_shard(partial, random.Random(number))
            partial.rename(shard)
    return shards


def write_shard(path: Path, rng: random.Random) -> None:
    with tarfile.open(path, "w") as archive:
        for number in range(IMAGES_PER_SHARD):
            blobs = Image.frombytes("RGB", (48, 48), rng.randbytes(48 * 48 * 3))
            jpeg = io.BytesIO()
            blobs.resize((SIDE, SIDE)).save(jpeg, "JPEG")
            member = tarfile.TarInfo(f"{rng.randrange(10)}/{number:04d}.jpg")
            member.size = jpeg.tell()
            jpeg.seek(0)
            archive.addfile(member, jpeg)
