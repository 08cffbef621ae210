from torch.utils.data import DataLoader, DistributedSampler
from train import Numbers


def make_loader(num_workers=0, batch_size=32, rank=0, world_size=1):
    data = Numbers(0.0002)
    sampler = DistributedSampler(data, world_size, rank)
    return DataLoader(data, batch_size, sampler=sampler, num_workers=num_workers)
