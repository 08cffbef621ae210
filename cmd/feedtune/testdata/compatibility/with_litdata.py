import os

import litdata
import torch
from litdata.streaming import Cache
from model import Model, train
from slow import EPOCHS, LENGTH, load


class Slow(litdata.StreamingDataset):
    def __getitem__(self, index):
        return load(super().__getitem__(index))


if __name__ == "__main__":
    if not os.path.exists("chunks"):
        cache = Cache("chunks", chunk_size=16)
        for number in range(LENGTH):
            cache[number] = number
        cache.done()
        cache.merge()
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loader = litdata.StreamingDataLoader(Slow("chunks", shuffle=True), batch_size=8)
    for _ in range(EPOCHS):
        for batch in loader:
            train(model, optimizer, batch)
        torch.save(loader.state_dict(), "last.pt")
