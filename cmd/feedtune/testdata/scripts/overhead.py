"""Prints the median time of an epoch under `feedtune run`, over that of one without its hook."""

import statistics
import time

import torch
from common import Model, step
from torch.utils.data import DataLoader

model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = DataLoader([{"x": torch.ones(4), "labels": torch.ones(1)}] * 400, batch_size=8)


def epoch(iterate):
    start = time.perf_counter()
    for batch in iterate(loader):
        step(model, optimizer, batch)
    return time.perf_counter() - start


hooked, bare = DataLoader.__iter__, DataLoader.__iter__.__wrapped__
print(statistics.median(epoch(hooked) / epoch(bare) for _ in range(500)))
