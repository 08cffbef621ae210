"""Stands in for CUDA: a step returns at once, and takes 20 ms on device 1. Five compile."""

import time
from types import SimpleNamespace

import torch
from common import Model, Slow, step
from torch.utils.data import DataLoader

done_at = [0.0, 0.0]


def wait_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def stream(device=0):
    assert device == 1, "this would open the first device"
    moment = done_at[device]
    event = SimpleNamespace(synchronize=lambda: wait_until(moment))
    return SimpleNamespace(record_event=lambda: event)


model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
vars(torch.cuda).update(
    is_initialized=lambda: True,
    device_count=lambda: 2,
    current_stream=stream,
    synchronize=lambda device=0: wait_until(done_at[device]),
    memory_allocated=lambda device: 10 * device,
    max_memory_allocated=lambda device: 30 * device,
    reset_peak_memory_stats=lambda device: None,
    get_device_properties=lambda device: SimpleNamespace(total_memory=100),
)
for number, batch in enumerate(DataLoader(Slow(seconds=0), batch_size=8)):
    step(model, optimizer, batch)
    done_at[1] = max(done_at[1], time.monotonic()) + 0.02
    time.sleep(1 if number < 5 else 0)
