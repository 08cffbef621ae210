"""Real DataLoaders, each right but for one flaw."""

import itertools
import os
import random

import torch
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    get_worker_info,
)
from torchdata.stateful_dataloader import StatefulDataLoader

SIZE = 480


def sample(number, flaw):
    image = torch.rand(3, 5 if flaw == "odd_shape" and number == 77 else 4)
    if flaw == "nan" and number == 77:
        image[0, 0] = float("nan")
    label = number * 4 // SIZE if flaw == "sorted_classes" else number % 4
    return {"name": f"n{number}", "image": image, "label": label}


class Stream(IterableDataset):
    def __init__(self, flaw, seed, rank, world_size):
        self.flaw, self.seed, self.rank, self.world_size = flaw, seed, rank, world_size
        self.done = self.resume_at = 0

    def order(self):
        flaw, worker = self.flaw, get_worker_info()
        shuffler = random.Random(os.urandom(8) if flaw == "unseeded" else self.seed)
        numbers = list(range(SIZE))
        if flaw == "global_split":
            random.shuffle(numbers)
        if flaw == "uneven" and self.world_size > 1:
            numbers = numbers[:200] if self.rank else numbers[200:]
        elif flaw != "ignores_rank":
            numbers = numbers[self.rank :: self.world_size]
        if worker and flaw == "one_shard":
            numbers = [] if worker.id else numbers
        elif worker and flaw != "ignores_worker":
            gap = worker.num_workers > 1 and flaw == "loses_some"
            numbers = numbers[worker.id :: worker.num_workers + gap]
        if flaw == "tiny_buffer":
            return sorted(numbers, key=lambda number: number + 8 * shuffler.random())
        if flaw != "sorted_classes":
            shuffler.shuffle(numbers)
        return numbers

    def __iter__(self):
        self.done, self.resume_at = self.resume_at, 0
        for number in self.order()[self.done :]:
            self.done += 1
            yield sample(number, self.flaw)

    def state_dict(self):
        return {"done": self.done + {"repeats": -5, "skips": 5}.get(self.flaw, 0)}

    def load_state_dict(self, state):
        self.resume_at = state["done"]


class Endless(IterableDataset):
    def __iter__(self):
        return itertools.count()


class ByLength:
    """It counts its own epochs, so a new loader always begins alike."""

    def __init__(self):
        self.shuffler = random.Random(0)

    def __iter__(self):
        starts = self.shuffler.sample(range(0, SIZE, 8), SIZE // 8)
        return (list(range(start, start + 8)) for start in starts)


def with_lengths(rows):
    return torch.stack(rows), torch.tensor([len(row) for row in rows])


def make(flaw, num_workers=2, seed=0, rank=0, world_size=1):
    if flaw == "endless":
        return DataLoader(Endless(), 8, num_workers=num_workers)
    if flaw == "bucketed":
        rows = [torch.full((1 + number // 16,), number) for number in range(SIZE)]
        return DataLoader(rows, batch_sampler=ByLength(), collate_fn=with_lengths)
    if flaw.startswith("indexed"):
        data = range(50_001)
        sampler = DistributedSampler(data, world_size, rank, seed=seed)
        if flaw == "indexed_without_ranks":
            sampler = RandomSampler(data)
        return DataLoader(data, 64, sampler=sampler, num_workers=num_workers)
    collate = list if flaw == "odd_shape" else None
    stream = Stream(flaw, seed, rank, world_size)
    if flaw == "global_split":
        return DataLoader(stream.order(), 8, shuffle=True)
    return StatefulDataLoader(stream, 8, num_workers=num_workers, collate_fn=collate)
