"""A job with one costly line, which ends in the fault's name. --fixed does without that line."""

import argparse
import copy
import gzip
import io
import json
import os
import sqlite3
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("fault")
parser.add_argument("--fixed", action="store_true")
for name, default in dict(samples=2400, labels=6000, workers=0, step=0.004, scale=1.0).items():
    parser.add_argument(f"--{name}", type=type(default), default=default)
options = parser.parse_args()
fault = "" if options.fixed else options.fault
chance = np.random.default_rng(0)
labels = {f"image_{n}.jpg": n % 10 for n in range(options.labels)}
names, volume = [f"image_{n}.jpg" for n in range(200_000)], chance.random((64, 128, 128))
if not os.path.exists("labels.json"):
    Path("labels.json").write_text(json.dumps(labels))
    Path("labels.gz").write_bytes(gzip.compress(json.dumps(names[:90_000]).encode()))
    os.mkdir("images")
    for n in range(6000):
        Path(f"images/{n}").touch()
    for n in range(8):
        np.save(f"{n}.npy", volume)
    with sqlite3.connect("labels.db") as db:
        db.execute("create table t(name)").executemany(
            "insert into t values (?)", zip(names[:60_000])
        )
Image.fromarray(chance.integers(0, 256, (240, 320, 3), np.uint8)).save(
    photo := io.BytesIO(), "JPEG"
)


class Data:
    def __len__(self):
        return options.samples

    def __getitem__(self, i):
        image = Image.open(io.BytesIO(photo.getvalue())).convert("RGB")
        pixels = np.asarray(image)
        if fault == "json":
            with open("labels.json") as file:
                json.load(file)  # json
        elif fault == "gzip":
            gzip.decompress(Path("labels.gz").read_bytes())  # gzip
        elif fault == "whole-file":
            np.load(f"{i % 8}.npy")[i % 64]  # whole-file
        elif fault == "search":
            names.index(names[-1 - i])  # search
        elif fault == "listing":
            os.listdir("images")  # listing
        elif fault == "deepcopy":
            copy.deepcopy(labels)  # deepcopy
        elif fault == "query":
            db = sqlite3.connect("labels.db")
            db.execute("select 1 from t where name = ?", [names[i]]).fetchall()  # query
        elif fault == "request":
            time.sleep(0.003)  # request
        elif fault == "pixel-loop":
            [255 - value for value in pixels[:80].ravel().tolist()]  # pixel-loop
        elif fault == "whole-array":
            (volume - volume.mean())[i % 64] / volume.std()  # whole-array
        elif fault == "upscale":
            image.resize((800, 600), Image.LANCZOS)  # upscale
        small = np.array(image.resize((32, 32)))
        return torch.from_numpy(small) * options.scale, torch.rand(1)


torch.set_num_threads(1)
loader = torch.utils.data.DataLoader(Data(), 8, True, num_workers=options.workers)
optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1)
began = time.perf_counter()
for _ in loader:
    optimizer.step()
    time.sleep(options.step)
print(time.perf_counter() - began)
sys.stdout.flush()
