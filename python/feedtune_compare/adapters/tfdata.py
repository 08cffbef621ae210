# /// script
# dependencies = ["tensorflow-cpu==2.22.0"]
# [tool.feedtune]
# imports = ["tensorflow"]
# modes = ["filter", "ranks"]
# ///
"""tf.data, on TFRecord shards, with its own decoder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf

from feedtune_compare.data import SHUFFLE, Data
from feedtune_compare.source import Source

FEATURES = {
    "jpeg": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def write(source: Source, folder: Path) -> None:
    for name, samples in source.shards():
        with tf.io.TFRecordWriter(str(folder / f"{name}.tfrecord")) as writer:
            for jpeg, label in samples:
                example = tf.train.Example()
                example.features.feature["jpeg"].bytes_list.value.append(jpeg)
                example.features.feature["label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    def decode(row: dict[str, Any]) -> tuple[Any, Any]:
        image = tf.io.decode_jpeg(row["jpeg"], channels=3)
        return tf.image.resize(image, (data.side, data.side), "nearest"), row["label"]

    rows = tf.data.TFRecordDataset(data.own_shards(".tfrecord"))
    rows = rows.map(lambda record: tf.io.parse_single_example(record, FEATURES))
    if data.classes is not None:
        kept = tf.constant(data.classes, tf.int64)
        rows = rows.filter(lambda row: tf.reduce_any(row["label"] == kept))
    batches = rows.shuffle(SHUFFLE).map(decode, num_workers or None).batch(data.batch_size)
    return batches.prefetch(prefetch_factor) if prefetch_factor else batches
