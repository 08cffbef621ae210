"""Jobs on files that may be slow. Each prints a digest of all that it has loaded, and its times."""

import argparse
import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, DistributedSampler

parser = argparse.ArgumentParser()
parser.add_argument("kind", choices=("photos", "readers", "changing", "large", "shards"))
parser.add_argument("folder", type=Path)
parser.add_argument("--make", action="store_true", help="write the files, and end")
parser.add_argument("--by-hand", action="store_true", help="copy them to a local disk first")
parser.add_argument(
    "--origin", type=Path, help="the folder behind the mount, for changes from afar"
)
for name, default in dict(samples=64, epochs=2, workers=2, batch=4, step=0.0).items():
    parser.add_argument(f"--{name}", type=type(default), default=default)
options = parser.parse_args()
folder = options.folder


def jpeg(n, size):
    small = np.random.default_rng(n).integers(0, 256, (150, 200, 3), np.uint8)
    Image.fromarray(small).resize(size, Image.BICUBIC).save(
        content := io.BytesIO(), "JPEG", quality=90
    )
    return content.getvalue()


class Photos:
    def __init__(self):
        from torchvision import transforms as T

        self.transform = T.Compose(
            [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor()]
        )

    def __len__(self):
        return options.samples

    def write(self, n):
        (folder / f"{n}.jpg").write_bytes(jpeg(n, (500, 375)))

    def __getitem__(self, n):
        with open(folder / f"{n}.jpg", "rb") as file:
            return self.transform(Image.open(file).convert("RGB")).numpy()[:, :8, :8]


class Readers(Photos):
    """Each sample has a file for each reader, and some of those are damaged or missing."""

    def __init__(self):
        import av
        import cv2
        import h5py
        import soundfile
        import torchvision.io

        def video(path):
            with av.open(path) as container:
                return container.name, [f.to_ndarray().sum() for f in container.decode(audio=0)]

        def text(path):
            with Path(path).open(encoding="latin-1") as file:
                return file.name, file.read(), os.fstat(file.fileno()).st_mtime_ns

        def table(path):
            with h5py.File(path) as file:
                return file.filename, file["x"][:].tolist()

        def sound(path):
            with soundfile.SoundFile(path) as file:
                return file.name, file.read().tolist()

        self.readers = {
            "txt": text,
            "jpg": lambda path: np.array(cv2.imread(path)).tolist(),
            "jpeg": lambda path: torchvision.io.decode_image(path).tolist(),
            "npy": lambda path: np.load(path, mmap_mode="r").tolist(),
            "csv": lambda path: np.loadtxt(path).tolist(),
            "h5": table,
            "flac": sound,
            "wav": video,
        }

    def write(self, n):
        import h5py
        import soundfile

        stem, values = f"{folder}/{n}", np.random.default_rng(n).random(40) - 0.5
        for suffix in ("txt", "jpg", "jpeg"):
            Path(f"{stem}.{suffix}").write_bytes(jpeg(n, (8, 8)))
        np.save(stem, values), np.savetxt(f"{stem}.csv", values)
        soundfile.write(f"{stem}.flac", values, 8000), soundfile.write(f"{stem}.wav", values, 8000)
        with h5py.File(f"{stem}.h5", "w") as file:
            file["x"] = h5py.ExternalLink("0.h5", "x") if n == 9 else values
        for suffix in self.readers if n in (20, 21) else ():
            os.remove(f"{stem}.{suffix}") if n == 20 else Path(f"{stem}.{suffix}").write_text(
                "junk"
            )

    def __getitem__(self, n):
        found = [torch.rand(1).item()]
        for suffix, read in self.readers.items():
            try:
                found.append(read(f"{folder}/{n}.{suffix}"))
            except Exception as error:
                found.append(repr(error))
        return repr(found)


class Changing(Photos):
    """The loop changes files just before the plain job would read them, here and from afar."""

    def __init__(self):
        self.kept = None

    def write(self, n):
        (folder / f"{n}.txt").write_text(f"first {n:04}")

    def __getitem__(self, n):
        if n >= 30:
            self.kept = self.kept or open(folder / "30.txt", "rb", 0)  # noqa: SIM115
        try:
            content = (folder / f"{n}.txt").read_text()
        except OSError as error:
            content = repr(error)
        return content, self.kept and os.pread(self.kept.fileno(), 99, 0)

    def after(self, step):
        n = ((step + 1 + 2 * options.workers) * options.batch) % options.samples
        if step % 3 == 0:
            (options.origin / f"{n}.txt").write_text(f"afar  {step:04}")
        elif step % 3 == 1:
            (folder / "new").write_text(f"moved {step:04}")
            os.replace(folder / "new", folder / f"{n}.txt")
        else:
            (folder / f"{n}.txt").unlink(missing_ok=True)
        if not options.workers:
            (folder / "30.txt").write_text(f"kept  {step:04}")


class Large(Photos):
    """Each sample is a few bytes of a large file."""

    def __init__(self):
        pass

    def write(self, n):
        if n < 8:
            np.save(folder / f"{n}.npy", np.arange(1 << 20) + n)

    def __getitem__(self, n):
        return np.load(folder / f"{n % 8}.npy", mmap_mode="r")[999 * n].item()


class Shards(Large):
    SAMPLES = 16

    def write(self, n):
        with tarfile.open(folder / f"{n}.tar", "w") as shard:
            for k in range(self.SAMPLES):
                member, content = tarfile.TarInfo(f"{n}-{k}.bin"), bytes([n, k]) * 50_000
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))

    def stream(self):
        import webdataset

        paths = [f"{folder}/{n}.tar" for n in range(options.samples)]
        shards = webdataset.WebDataset(paths, shardshuffle=99, detshuffle=True, seed=1)
        return shards.map(lambda sample: (sample["__url__"], sample["bin"][:2]))


data = globals()[options.kind.capitalize()]()
if options.make:
    folder.mkdir(exist_ok=True)
    for n in range(options.samples):
        data.write(n)
    sys.exit()
torch.set_num_threads(1)
if has_ranks := "WORLD_SIZE" in os.environ:
    torch.distributed.init_process_group("gloo")
optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1)
data = data.stream() if options.kind == "shards" else data
times, digest, step = [time.perf_counter()], hashlib.sha256(), 0
with tempfile.TemporaryDirectory() as local:
    if options.by_hand:
        with ThreadPoolExecutor(64) as threads:
            list(threads.map(lambda p: shutil.copyfile(p, Path(local, p.name)), folder.iterdir()))
        folder = Path(local)
    torch.manual_seed(0)
    sampler = DistributedSampler(data) if has_ranks else None
    shuffle = options.kind in ("photos", "readers", "large") and not has_ranks
    loader = DataLoader(
        data, options.batch, shuffle, sampler, num_workers=options.workers, collate_fn=list
    )
    for epoch in range(options.epochs):
        if has_ranks:
            sampler.set_epoch(epoch)
        for batch in loader:
            for sample in batch:
                digest.update(
                    sample.tobytes() if options.kind == "photos" else repr(sample).encode()
                )
            optimizer.step()
            time.sleep(options.step)
            getattr(data, "after", id)(step)
            step += 1
        times.append(time.perf_counter())
if os.environ.get("RANK", "0") == "0":
    print(digest.hexdigest())
    print(json.dumps({"epochs": np.diff(times).round(3).tolist()}), file=sys.stderr)
