"""The samples, as an adapter's `write` gets them."""

from __future__ import annotations

import io
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Sample(NamedTuple):
    jpeg: bytes
    label: int


def file_name(index: int) -> str:
    return f"{index // 1000:04}/{index:08}.jpg"


def read_labels(folder: str) -> list[int]:
    labels: list[int] = json.loads(Path(folder, "labels.json").read_text())
    return labels


def shard_ranges(count: int, shard_samples: int) -> dict[str, range]:
    starts = range(0, count, shard_samples)
    return {f"shard-{n:05}": range(i, min(count, i + shard_samples)) for n, i in enumerate(starts)}


class Source:
    """A sequence of samples. Reading them shows the progress."""

    def __init__(self, folder: str, shard_samples: int) -> None:
        self.folder, self.shard_samples = folder, shard_samples
        self.labels = read_labels(folder)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Sample:
        if index % 100 == 0:
            print("feedtune-progress", index, flush=True)
        return Sample(Path(self.folder, file_name(index)).read_bytes(), self.labels[index])

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def shards(self) -> Iterator[tuple[str, list[Sample]]]:
        for name, indices in shard_ranges(len(self), self.shard_samples).items():
            yield name, [self[index] for index in indices]


def write_tars(source: Source, folder: Path) -> None:
    """Writes shards in WebDataset's layout."""
    for name, samples in source.shards():
        with tarfile.open(folder / f"{name}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for number, (jpeg, label) in enumerate(samples):
                for extension, content in (("jpg", jpeg), ("cls", b"%d" % label)):
                    member = tarfile.TarInfo(f"{name}-{number}.{extension}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
