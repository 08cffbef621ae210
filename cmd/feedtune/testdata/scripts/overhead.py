"""Prints the median time of an epoch under `feedtune run`, over that of one without its hook."""

import statistics
import sys
import time

import torch
from common import Model, step
from torch.utils.data import DataLoader, get_worker_info


class SlowWithoutWorkers(list):
    """So that workers are the answer, and `run` watches the dataset at every epoch and step."""

    def __getitem__(self, index):
        if get_worker_info() is None:
            time.sleep(0.002)
        return super().__getitem__(index)


torch.set_num_threads(1)  # more would spin on the cores of the workers
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = DataLoader(SlowWithoutWorkers([{"x": torch.ones(4), "labels": torch.ones(1)}] * 800), 8)


def epoch(iterate):
    start = time.perf_counter()
    for batch in iterate(loader):
        step(model, optimizer, batch)
    return time.perf_counter() - start


while sys.argv[1] == "tune":
    epoch(iter)
hooked, bare = DataLoader.__iter__, DataLoader.__iter__.__wrapped__
ratios = []
for turn in range(200):
    seconds = {way: epoch(way) for way in (hooked, bare)[:: (-1) ** turn]}
    ratios.append(seconds[hooked] / seconds[bare])
print(statistics.median(ratios))
