"""The second node's data is twice as slow. Its rank dies once it has DIES workers."""

import multiprocessing
import os
import sys

import torch
from common import Model, Slow, added_workers, step
from torch.utils.data import DataLoader, DistributedSampler

rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(Model())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = Slow(int(os.environ.get("LENGTH", "100000")), 0.004 * (1 + rank))
loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data))
for batch in loader:
    step(model, optimizer, batch)
    if rank == 1 and str(len(multiprocessing.active_children())) == os.environ.get("DIES"):
        os._exit(3)
    torch.save({}, f"{rank}.pt")
sys.stdout.write(f"rank {rank} had {added_workers()} workers\n")
torch.distributed.destroy_process_group()
