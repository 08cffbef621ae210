import torch
from accelerate import Accelerator
from model import Model, train
from slow import EPOCHS, LENGTH, load
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Stream(IterableDataset):
    num_shards = 8

    def __iter__(self):
        info = get_worker_info()
        for shard in range(info.id if info else 0, 8, info.num_workers if info else 1):
            yield from map(load, range(shard, LENGTH, 8))


accelerator = Accelerator(cpu=True)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(Stream(), 8))
for _ in range(EPOCHS):
    for batch in loader:
        train(model, optimizer, batch)
accelerator.save_state("out")
