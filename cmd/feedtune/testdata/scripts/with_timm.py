"""timm's loader keeps one endless iterator for all its epochs. Here they are short."""

import sys

import torch
from common import Model, Slow, added_workers, step
from timm.data.loader import MultiEpochsDataLoader

model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = MultiEpochsDataLoader(Slow(64), batch_size=8, shuffle=True)
for _ in range(int(sys.argv[1])):
    assert sum(step(model, optimizer, batch) or 1 for batch in loader) == 8
print(added_workers(), "workers")
