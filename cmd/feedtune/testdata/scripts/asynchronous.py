"""A stand-in for CUDA: a step returns at once and takes 20 ms on a queue. Five compile."""

import time

import torch
from common import Model, Slow, step
from torch.utils.data import DataLoader

done_at = 0.0


def wait_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


class Event:
    def record(self):
        self.moment = done_at

    def synchronize(self):
        wait_until(self.moment)


torch.cuda.is_initialized = lambda: True
torch.cuda.Event = Event
torch.cuda.synchronize = lambda: wait_until(done_at)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for number, batch in enumerate(DataLoader(Slow(seconds=0), batch_size=8)):
    step(model, optimizer, batch)
    done_at = max(done_at, time.monotonic()) + 0.02
    time.sleep(1 if number < 5 else 0)
