"""A plain loop that validates first, rebuilds its loader each epoch, and saves as it goes."""

import argparse
import os
import sys
import time

import torch
from common import Model, Slow, Stream, added_workers, step
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--kind", default="map")
parser.add_argument("--epochs", type=int, default=10_000)
parser.add_argument("--length", type=int, default=100_000)
parser.add_argument("--validation", type=float, default=0)
parser.add_argument("--token")
options = parser.parse_args()


class Buckets:
    def __len__(self):
        return options.length // 8

    def __iter__(self):
        return (range(start, start + 8) for start in range(0, options.length, 8))


class Unsharded(Stream):
    def __iter__(self):
        return ({**Slow()[n], "x": torch.full((4,), n / 4000)} for n in range(4000))


class Doubling(DataLoader):
    def __init__(self, dataset, factor):
        super().__init__(dataset, batch_size=8)
        self.factor = factor

    def __iter__(self):
        for batch in super().__iter__():
            yield {**batch, "x": batch["x"] * self.factor}


def training_loader():
    if options.kind == "stream":
        return DataLoader(Stream(), batch_size=8)
    if options.kind == "unsharded":
        return DataLoader(Unsharded(), batch_size=8)
    if options.kind == "buckets":
        return DataLoader(Slow(options.length), batch_sampler=Buckets())
    if options.kind == "subclass":
        return Doubling(Slow(options.length), 2)
    return DataLoader(Slow(options.length), batch_size=8, shuffle=True)


validation = DataLoader(Slow(2, options.validation / 2), batch_size=1)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
try:
    for _ in range(options.epochs):
        for batch in validation:
            model(**batch)
        loader, samples, steps = training_loader(), 0, 0
        for batch in loader:
            if len(batch["x"]) > 20:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            step(model, optimizer, batch)
            samples, steps = samples + len(batch["x"]), steps + 1
        assert options.kind in ("stream", "unsharded") or steps == len(loader)
        torch.save(model.state_dict(), "last.pt")
        time.sleep(options.validation)
finally:
    torch.save(model.state_dict(), "last.pt")
print(samples, "samples;", added_workers(), "workers;", end=" ")
print(os.environ.get("OWN_HOOK"), sys.stdin.read().strip())
sys.exit(int(os.environ.get("STATUS", "0")))
