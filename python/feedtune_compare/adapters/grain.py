# /// script
# dependencies = ["grain==0.2.19", "array-record==0.10.0"]
# [tool.feedtune]
# imports = ["grain", "array_record", "PIL"]
# modes = ["filter", "ranks"]
# ///
"""Grain, on ArrayRecord. Its workers are spawned processes, beside its reading threads."""

from __future__ import annotations

import functools
import random
from pathlib import Path
from typing import Any

import grain
from absl import flags
from array_record.python.array_record_module import ArrayRecordWriter

from feedtune_compare.data import Data
from feedtune_compare.source import Source

flags.FLAGS.mark_as_parsed()  # its workers read absl's flags


def write(source: Source, folder: Path) -> None:
    writer = ArrayRecordWriter(str(folder / "data.array_record"), "group_size:1,uncompressed")
    for jpeg, label in source:
        writer.write(label.to_bytes(4, "little") + jpeg)
    writer.close()


def _parse(data: Data, records: Any, index: int) -> tuple[Any, int]:
    record = records[index]
    return data.decode(record[4:]), int.from_bytes(record[:4], "little")


def make_loader(data: Data, workers: int = 0, prefetch: int = 1) -> Any:
    records = grain.sources.ArrayRecordDataSource(f"{data.location}/data.array_record")
    samples = grain.MapDataset.source(data.indices()).shuffle(random.randrange(2**31))
    stream = samples.map(functools.partial(_parse, data, records)).to_iter_dataset()
    options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=prefetch)
    return stream.batch(data.batch_size).mp_prefetch(options)
