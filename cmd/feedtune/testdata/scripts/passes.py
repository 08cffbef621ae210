"""A job of short passes, over one loader or over two side by side. It prints its loop's time."""

import argparse
import itertools
import json
import time

import torch
from common import Model, Slow, step
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--load", type=float, default=0.04, help="seconds for a batch")
parser.add_argument("--step", type=float, default=0.01)
parser.add_argument("--batches", type=int, default=8, help="in a loader")
parser.add_argument("--limit", type=int, help="the batches after which a pass is left")
parser.add_argument("--passes", type=int, default=100)
parser.add_argument("--loaders", type=int, default=1)
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--persistent", action="store_true")
args = parser.parse_args()

torch.manual_seed(0)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
data = Slow(4 * args.batches, args.load / 4)
keywords = {"shuffle": True, "num_workers": args.workers, "persistent_workers": args.persistent}
loaders = [DataLoader(data, 4, **keywords)]
if args.loaders == 2:
    loaders.append(DataLoader(data, 4, **keywords))
began = time.perf_counter()
for _ in range(args.passes):
    for batches in itertools.islice(zip(*loaders), args.limit):
        step(model, optimizer, batches[0])
        time.sleep(args.step)
print(json.dumps({"loop": time.perf_counter() - began}))
