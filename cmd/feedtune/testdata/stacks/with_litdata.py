"""LitData on chunks of JPEG files. By hand, the resized pictures are kept."""

import functools
import io
import sys

import common
import litdata
import numpy as np
import torch
from PIL import Image

if common.MAKES:
    writer = litdata.streaming.Cache("data", chunk_size=64)
    for n in range(256 // common.SHRINK):
        writer[n] = {"jpeg": common.jpeg(n, (1280, 960)), "label": n % 4}
    writer.done()
    writer.merge()
    sys.exit()


def load(jpeg):
    return np.array(Image.open(io.BytesIO(jpeg)).convert("RGB").resize((96, 96)))


class Photos(litdata.StreamingDataset):
    def __getitem__(self, index):
        sample = super().__getitem__(index)
        return torch.from_numpy(load(sample["jpeg"])).permute(2, 0, 1) / 255, sample["label"]


load = functools.cache(load) if common.BY_HAND else load
loader = litdata.StreamingDataLoader(Photos("data", shuffle=True), batch_size=16)
common.print_weights(common.trained(common.small_network(torch), loader, loader.state_dict))
