import torch
from common import Model, Slow, step
from torch.utils.data import DataLoader, DistributedSampler

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Model())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = Slow()
loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data))
while True:
    for batch in loader:
        step(model, optimizer, batch)
