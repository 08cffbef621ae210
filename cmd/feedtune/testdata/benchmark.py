"""Loaders for the benchmarks. As a script, it times one in a bare loop: NAME WORKERS SECONDS."""

import random
import sys
import time

import torch
from torch.utils.data import DataLoader, IterableDataset

BATCH_SIZE = 32


def burn(seconds):
    """Counts this thread's CPU time, so that whatever interrupts it adds to the batch."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def fast(num_workers=0):
    batch = [torch.zeros(BATCH_SIZE, 8), torch.zeros(BATCH_SIZE)]
    while True:
        burn(0.0005)
        yield batch


class Stream(IterableDataset):
    def __init__(self, work, shard=10**9, stall=0.0):
        self.work, self.shard, self.stall = work, shard, stall

    def __iter__(self):
        while True:
            time.sleep(self.stall)
            for _ in range(self.shard):
                self.work()
                yield torch.zeros(8)


def cpu_bound(num_workers=0):
    return DataLoader(Stream(lambda: burn(0.002)), BATCH_SIZE, num_workers=num_workers)


def latency_bound(num_workers=0):
    stream = Stream(lambda: time.sleep(random.expovariate(1 / 0.005)))
    return DataLoader(stream, BATCH_SIZE, num_workers=num_workers)


def bursty(num_workers=0):
    stream = Stream(lambda: time.sleep(0.002), shard=400, stall=0.7)
    return DataLoader(stream, BATCH_SIZE, num_workers=num_workers)


if __name__ == "__main__":
    name, workers, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
    batches = iter(globals()[name](workers))
    for _ in range(max(1, workers)):
        next(batches)
    start = time.perf_counter()
    for count, _ in enumerate(batches, 1):
        if (elapsed := time.perf_counter() - start) >= seconds:
            print(count * BATCH_SIZE / elapsed)
            break
