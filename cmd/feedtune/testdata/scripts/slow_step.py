"""Arguments: seconds for a step, seconds for a worker to load a batch, workers, and steps."""

import random
import sys
import time

import torch
from common import Model, Slow, step
from torch.utils.data import DataLoader

step_seconds, load_seconds, workers, steps = map(float, sys.argv[1:])
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = DataLoader(Slow(seconds=load_seconds / 32), 32, shuffle=True, num_workers=int(workers))
ends = []
for batch in loader:
    time.sleep(step_seconds * random.uniform(0.95, 1.05))
    step(model, optimizer, batch)
    ends.append(time.perf_counter())
    if len(ends) == steps:
        break
skipped = max(1, loader.num_workers)
print(32 * (len(ends) - skipped) / (ends[-1] - ends[skipped - 1]))
