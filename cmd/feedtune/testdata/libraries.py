"""WebDataset and `datasets`, doing the built-in loader's work: no shuffle, 224 x 224 if decoded."""

import functools
import io

import braceexpand
import datasets
import numpy
import webdataset
from PIL import Image
from torch.utils.data import DataLoader, default_collate


def pixels(jpeg):
    return numpy.array(Image.open(io.BytesIO(jpeg)).resize((224, 224), Image.Resampling.NEAREST))


def collate(samples, decode):
    jpegs = [s["jpg"]["bytes"] if isinstance(s["jpg"], dict) else s["jpg"] for s in samples]
    labels = [int(sample["cls"]) for sample in samples]
    return {"jpg": default_collate([*map(pixels, jpegs)]) if decode else jpegs, "cls": labels}


@functools.cache
def open_stream(library, shards):
    if library == "webdataset":
        return webdataset.WebDataset(shards, shardshuffle=False)
    builder = "parquet" if shards.endswith(".parquet") else "webdataset"
    files = list(braceexpand.braceexpand(shards))
    stream = datasets.load_dataset(builder, data_files=files, split="train", streaming=True)
    return stream.decode(False)


def make(library, shards, decode, num_workers=0, prefetch_factor=None, batch_size=32):
    return DataLoader(
        open_stream(library, shards),
        batch_size,
        num_workers=num_workers,
        prefetch_factor=prefetch_factor,
        persistent_workers=num_workers > 0,
        collate_fn=functools.partial(collate, decode=decode),
    )
