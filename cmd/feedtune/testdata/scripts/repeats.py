"""Jobs whose epochs repeat real decoding. Each prints the seconds of its loop, and its weights."""

import argparse
import hashlib
import json
import os
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

parser = argparse.ArgumentParser()
parser.add_argument("kind", choices=("photos", "volumes", "audio", "monai"))
parser.add_argument("folder", type=Path)
parser.add_argument("--make", action="store_true", help="write the files, and end")
parser.add_argument("--by-hand", action="store_true", help="cache as an expert would")
for name, default in dict(samples=256, epochs=10, workers=2, step=0.0).items():
    parser.add_argument(f"--{name}", type=type(default), default=default)
options = parser.parse_args()


def smooth(chance, *shape):
    return chance.normal(size=shape).cumsum(0).cumsum(-1)


def photos():
    from PIL import Image
    from torchvision import transforms as T

    def write(path, chance):
        planes = [smooth(chance, 150, 200) for _ in range(3)]
        small = Image.fromarray((np.stack(planes, -1) % 256).astype(np.uint8))
        small.resize((1600, 1200), Image.BICUBIC).save(path, quality=90)

    fixed = [T.Resize(256)]
    drawn = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ColorJitter(0.2), T.ToTensor()]
    return ".jpg", write, lambda path: Image.open(path).convert("RGB"), fixed, drawn, T.Compose


def chain(members):
    def apply(value):
        for member in members:
            value = member(value)
        return value

    return apply


def volumes():
    def write(path, chance):
        np.savez_compressed(path, image=smooth(chance, 96, 96, 96).round().astype(np.float32))

    def crop(volume):
        x, y, z = torch.randint(32, (3,)).tolist()
        part = torch.from_numpy(volume[x : x + 64, y : y + 64, z : z + 64].copy())
        return (part - part.mean()) / part.std() + 0.1 * torch.randn_like(part)

    return ".npz", write, lambda path: np.load(path)["image"], [], [crop], chain


def audio():
    import soundfile

    def write(path, chance):
        soundfile.write(path, np.sin(smooth(chance, 160_000)) / 2, 16_000)

    def features(wave):
        spectrum = torch.stft(wave, 1024, 160, window=torch.hann_window(1024), return_complex=True)
        return (spectrum.abs() ** 2)[:512].reshape(32, 16, -1).mean(1).log1p()

    def read(path):
        return torch.from_numpy(soundfile.read(path, dtype="float32")[0])

    return ".flac", write, read, [features], [], chain


def monai():
    import nibabel
    from monai import transforms as M

    def write(path, chance):
        volume = smooth(chance, 80, 80, 60).astype(np.int16)
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([1, 1, 2, 1])), path)

    fixed = [
        M.LoadImage(ensure_channel_first=True),
        M.Orientation("RAS", labels=None),
        M.Spacing(1.5),
        M.ScaleIntensity(),
    ]
    drawn = [M.RandSpatialCrop(48), M.RandFlip(0.5), M.RandGaussianNoise(0.5)]
    return ".nii.gz", write, str, fixed, drawn, lambda m: M.Compose(m).set_random_state(0)


class Data:
    def __init__(self, items, *stages):
        self.items, self.load = items, chain(stages)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.load(self.items[index])


suffix, write, read, fixed, drawn, compose = globals()[options.kind]()
paths = [str(options.folder / f"{n}{suffix}") for n in range(options.samples)]
if options.make:
    for n, path in enumerate(paths):  # a few contents do, since no cache goes by the contents
        write(path, np.random.default_rng(n)) if n < 4 else Path(path).write_bytes(
            Path(paths[n % 4]).read_bytes()
        )
    raise SystemExit
torch.set_num_threads(1)
if has_ranks := "WORLD_SIZE" in os.environ:
    torch.distributed.init_process_group("gloo")
began, make_loader = time.perf_counter(), DataLoader
data = Data(paths, read, compose(fixed + drawn))
if options.kind == "monai":
    from monai.data import CacheDataset, Dataset
    from monai.data import DataLoader as make_loader

    cached = dict(num_workers=options.workers, progress=False)
    data = (CacheDataset if options.by_hand else Dataset)(
        paths, compose(fixed + drawn), **(cached if options.by_hand else {})
    )
elif options.by_hand:
    filling = DataLoader(
        Data(paths, read, compose(fixed), lambda x: x.numpy() if torch.is_tensor(x) else x),
        num_workers=options.workers,
        collate_fn=list,
    )
    data = Data([item for (item,) in filling], compose(drawn))
torch.manual_seed(0)
sampler = DistributedSampler(data) if has_ranks else None
loader = make_loader(
    data, batch_size=8, shuffle=not has_ranks, sampler=sampler, num_workers=options.workers
)
model = torch.nn.Linear(64, 1)
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
for epoch in range(options.epochs):
    if has_ranks:
        sampler.set_epoch(epoch)
    for batch in loader:
        inputs = torch.nn.functional.adaptive_avg_pool1d(torch.Tensor(batch).flatten(1), 64)
        optimizer.zero_grad()
        model(inputs).tanh().square().mean().backward()
        optimizer.step()
        time.sleep(options.step)
weights = hashlib.sha256(model.weight.detach().numpy().tobytes()).hexdigest()
if os.environ.get("RANK", "0") == "0":
    print(json.dumps({"loop": time.perf_counter() - began, "weights": weights}))
