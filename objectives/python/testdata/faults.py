"""Real DataLoaders on which a naive measurement is wrong."""

import os
import random
import time
from pathlib import Path

from torch.utils.data import DataLoader, IterableDataset


class Slow:
    def __init__(self, seconds, length=10**7, work=time.sleep):
        self.seconds, self.length, self.work = seconds, length, work

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if index >= self.length:
            raise IndexError(index)
        self.work(self.seconds)
        return index


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def bursts(**knobs):
    return DataLoader(Slow(0.1), **knobs)


def compiling(**knobs):
    for number, batch in enumerate(bursts(**knobs)):
        yield batch
        time.sleep(0.01 if number else 1.5)


def contended(**knobs):
    """The workers take most of the step's only core until the queues are full."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        for batch in DataLoader(Slow(0.004, work=burn), **knobs):
            burn(0.02)
            yield batch
    finally:
        os.sched_setaffinity(0, allowed)


class Shuffled(IterableDataset):
    """Reads two samples for each that it yields until the buffer is full, as WebDataset does."""

    def __init__(self, size):
        self.size = size

    def __iter__(self):
        source, buffer = iter(Slow(0.005)), []
        for sample in source:
            buffer.append(sample)
            if len(buffer) < self.size:
                buffer.append(next(source))
            if len(buffer) >= 100:
                yield buffer.pop(random.randrange(len(buffer)))


def shuffling(buffer_size):
    return DataLoader(Shuffled(buffer_size), 4)


def short_epochs(**knobs):
    return DataLoader(Slow(0.01, length=8), worker_init_fn=lambda _: time.sleep(0.3), **knobs)


def overruling(num_workers):
    return DataLoader(Slow(0.01), num_workers=min(num_workers, 2))


class Shards(IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(0.4)
            yield from Slow(0.004, length=100)


def stalling(**knobs):
    return DataLoader(Shards(), 4, **knobs)


class Files:
    def __init__(self, folder, log):
        self.paths, self.log = sorted(Path(folder).glob("*.bin")), log

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with open(self.log, "a") as log:
            print(index, file=log)
        time.sleep(0.02)
        return len(self.paths[index].read_bytes())


def reading(folder, log):
    return DataLoader(Files(folder, log), shuffle=True)


def cpu_bound(**knobs):
    return DataLoader(Slow(0.002, work=burn), 16, **knobs)


def make(fault, **knobs):
    return globals()[fault](**knobs)
