"""A loader of each kind that gains from an extra knob, as a factory and as a script."""

import hashlib
import sys
import time

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Data(Dataset):
    def __len__(self):
        return 1_000_000


class Remote(Data):
    def __getitem__(self, index):
        time.sleep(0.08)
        return torch.tensor([float(index)])


class Whitened(Data):
    matrix = np.random.default_rng(0).random((160, 160))

    def __getitem__(self, index):
        values = self.matrix + index
        for _ in range(4):
            values = self.matrix @ values / 80
        return torch.from_numpy(values[0, :4].astype("float32"))


class Boxes(Data):
    def __getitem__(self, index):
        time.sleep(0.002)
        return [torch.full((4,), float(index + part)) for part in range(100)]


class Clips(Data):
    def __getitem__(self, index):
        time.sleep(0.5 if hash((index, 1)) % 200 == 0 else 0.002)
        return torch.tensor([float(index)])


class Scans(Data):
    def __len__(self):
        return 100_000  # freeing a longer list of indices would itself raise glibc's thresholds

    def __getitem__(self, index):
        scan = np.full((96, 96, 96), index % 251, "float32")
        return torch.from_numpy(((scan - 125) * 0.5 + scan * scan)[::32, ::32, ::32].copy())


BATCH = 32
KINDS = {"remote": Remote, "blas": Whitened, "tensors": Boxes, "stragglers": Clips, "arrays": Scans}


def make(kind="remote", num_workers=2, prefetch_factor=2):
    return DataLoader(
        KINDS[kind](), BATCH, True, num_workers=num_workers, prefetch_factor=prefetch_factor
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    kind, workers, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    weight = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    seen, ends = hashlib.sha256(), []
    for batch in make(kind, workers, 2 if workers else None):
        batch = torch.stack(batch) if isinstance(batch, list) else batch
        seen.update(batch.numpy().tobytes())
        weight.grad = batch.sin().mean().reshape(1)
        optimizer.step()
        ends.append(time.perf_counter())
        if len(ends) == steps:
            break
    half = len(ends) // 2
    print(
        f"{seen.hexdigest()[:16]} at {BATCH * (len(ends) - half) / (ends[-1] - ends[half - 1]):.0f}"
    )
