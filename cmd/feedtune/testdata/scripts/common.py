"""Data that takes 4 ms a sample, so that workers help on any machine."""

import contextlib
import os
import time
from pathlib import Path

import torch
from torch.utils.data import IterableDataset, get_worker_info


class Slow:
    def __init__(self, length=100_000, seconds=0.004):
        self.length, self.seconds = length, seconds

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return {"x": torch.ones(4), "labels": torch.ones(1)}


class Stream(IterableDataset):
    num_shards = 4

    def __iter__(self):
        info, source = get_worker_info(), Slow()
        return (
            source[i] for i in range(info.id if info else 0, 4000, info.num_workers if info else 1)
        )


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 1)

    def forward(self, x, labels):
        return {"loss": (self.linear(x) - labels).square().mean()}


def added_workers():
    """Those of feedtune are the children of a fork of this process."""

    def children(pid):
        with contextlib.suppress(OSError):  # it has just ended
            return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return []

    return sum(len(children(child)) for child in children(os.getpid()))


def step(model, optimizer, batch):
    optimizer.zero_grad()
    model(**batch)["loss"].backward()
    optimizer.step()
