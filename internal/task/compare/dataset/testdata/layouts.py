"""Writes small datasets in the published layouts. An image's red is 20 times its label."""

import json
import os
import pickle
import struct

import numpy
from PIL import Image

labels = [3, 0, 9, 3]
pixels = numpy.zeros((4, 3072), numpy.uint8)
pixels[:, :1024] = numpy.array(labels)[:, None] * 20


def write(path, data):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)


class LikePython2(pickle._Pickler):
    """The published files have their bytes as Python 2's strings."""

    def save_bytes(self, data):
        self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)

    dispatch = {**pickle._Pickler.dispatch, bytes: save_bytes}  # noqa: RUF012


batch = {b"labels": labels, b"data": pixels, b"filenames": [b"a.png"] * 4}
for n in (1, 2):
    name = f"cifar-10-batches-py/data_batch_{n}"
    for protocol in (2, 4, 5):
        write(f"protocol{protocol}/{name}", pickle.dumps(batch, protocol))
    write(f"python2/{name}", b"")
    with open(f"python2/{name}", "wb") as file:
        LikePython2(file, 2).dump(batch)
    records = b"".join(bytes([label]) + row.tobytes() for label, row in zip(labels, pixels))
    write(f"binary/data_batch_{n}.bin", records)
write("cut/data_batch_1", pickle.dumps(batch)[:5000])
write("cut-binary/data_batch_1.bin", records[:5000])

instances = {
    "categories": [{"id": 7 * n + 1, "name": f"thing {n}"} for n in range(10)],
    "images": [{"id": n, "file_name": f"{n:012}.jpg"} for n in range(9)],
    "annotations": [
        {"image_id": n, "category_id": category, "area": area, "segmentation": [[1, 2]]}
        for n, label in enumerate(labels * 2)
        for category, area in ((8, 1.5), (7 * label + 1, 900), (15, 20))
    ],
}
for root in ("coco", "holes"):
    write(f"{root}/annotations/instances_train2017.json", json.dumps(instances).encode())
    os.makedirs(f"{root}/train2017")
for n, label in enumerate([*labels, *labels, 1]):
    picture = Image.new("RGB", (60, 40), (20 * label, 0, 0))
    picture.convert("CMYK" if n == 2 else "RGB").save(f"coco/train2017/{n:012}.jpg")
