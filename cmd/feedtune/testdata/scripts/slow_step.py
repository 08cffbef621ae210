"""Arguments: seconds for a step, seconds for a worker to load a batch, workers, and steps.

A negative time for loading is spent computing, and not asleep.
"""

import random
import sys
import time

import torch
from common import Model, Slow, step
from torch.utils.data import DataLoader


class Computed(Slow):
    def __getitem__(self, index):
        end = time.thread_time() - load_seconds / 32
        while time.thread_time() < end:
            pass
        return super().__getitem__(index)


step_seconds, load_seconds, workers, steps = map(float, sys.argv[1:])
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = Slow(seconds=load_seconds / 32) if load_seconds > 0 else Computed(seconds=0)
loader = DataLoader(data, 32, shuffle=True, num_workers=int(workers))
ends = []
for batch in loader:
    time.sleep(step_seconds * random.uniform(0.95, 1.05))
    step(model, optimizer, batch)
    ends.append(time.perf_counter())
    if len(ends) == steps:
        break
skipped = max(1, loader.num_workers)
print(32 * (len(ends) - skipped) / (ends[-1] - ends[skipped - 1]))
