"""What the scoreboard's jobs share. `python JOB.py make` writes a job's data into ./data."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

MAKES, BY_HAND = sys.argv[1:] == ["make"], "BY_HAND" in os.environ
EPOCHS, CORES = int(os.environ.get("EPOCHS", 10)), len(os.sched_getaffinity(0))
# A test takes this part of a benchmark's samples.
SHRINK = int(os.environ.get("SHRINK", 1))


def smooth(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).cumsum(0).cumsum(-1)


def jpeg(seed, size):
    from PIL import Image

    planes = [smooth(3 * seed + plane, 150, 200) for plane in range(3)]
    small, file = Image.fromarray((np.stack(planes, -1) % 256).astype(np.uint8)), io.BytesIO()
    small.resize(size, Image.BICUBIC).save(file, "JPEG", quality=90)
    return file.getvalue()


def photos(count, size=(1280, 960)):
    """Returns the paths of JPEG files in a folder for each of four classes."""
    paths = [Path(f"data/{n % 4}/{n}.jpg") for n in range(count // SHRINK)]
    if MAKES:
        for path, content in zip(paths, in_parallel(lambda n: jpeg(n, size), range(len(paths)))):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        sys.exit()
    return paths


def in_parallel(function, items, count=CORES):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, items))


def small_network(torch):
    nn = torch.nn
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, 4))


def print_weights(weights):
    arrays = [np.asarray(w.detach() if hasattr(w, "detach") else w) for w in weights]
    assert arrays and all(np.isfinite(array).all() for array in arrays)
    print("\nweights", hashlib.sha256(b"".join(a.tobytes() for a in arrays)).hexdigest())


def trained(model, loader, after_epoch):
    torch = sys.modules["torch"]
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        after_epoch()
    return model.parameters()


def run(command):
    """Starts a library's own command."""
    shutil.rmtree("out", ignore_errors=True)
    subprocess.run(command.split(), check=True)


def print_checkpoint(path):
    """It covers the tensors of a file from `torch.save`."""
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if "/data/" in name)
        print_weights(np.frombuffer(archive.read(name), np.uint8) for name in names)
