"""PyG on graphs in files, with a positional encoding. By hand, that is computed once."""

import os
import sys

import common
import torch
from torch_geometric import nn, transforms
from torch_geometric.data import Data, Dataset
from torch_geometric.loader import DataLoader

COUNT = 512 // common.SHRINK
torch.manual_seed(0)
if common.MAKES:
    os.mkdir("data")
    for n in range(COUNT):
        edges = torch.randint(300, (2, 1200))
        graph = Data(torch.randn(300, 8), edges, y=torch.tensor([n % 4]))
        torch.save(graph, f"data/{n}.pt")
    sys.exit()


class Graphs(Dataset):
    def len(self):
        return COUNT

    def get(self, index):
        return torch.load(f"data/{index}.pt", weights_only=False)


data = Graphs(transform=transforms.AddRandomWalkPE(16, attr_name=None))
loader = DataLoader(list(data) if common.BY_HAND else data, batch_size=16, shuffle=True)
model = nn.GCNConv(24, 4)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(common.EPOCHS):
    for batch in loader:
        optimizer.zero_grad()
        scores = nn.global_mean_pool(model(batch.x, batch.edge_index), batch.batch)
        torch.nn.functional.cross_entropy(scores, batch.y).backward()
        optimizer.step()
common.print_weights(model.parameters())
