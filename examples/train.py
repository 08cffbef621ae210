"""A training script whose step starves, since it reads each sample from a slow store.

feedtune run --live -- python examples/train.py
"""

from __future__ import annotations

import time

import torch
from torch.utils.data import DataLoader, Dataset

READ_SECONDS = 0.01
# The sleep stands in for a large model on a GPU.
STEP_SECONDS = 0.02


class RemotePoints(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    def __len__(self) -> int:
        return 2400

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        time.sleep(READ_SECONDS)
        point = torch.tensor([index % 7, index % 11]) / 10
        return point, point.sum(0, keepdim=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for points, sums in DataLoader(RemotePoints(), batch_size=8, shuffle=True):
        loss = torch.nn.functional.mse_loss(model(points), sums)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        time.sleep(STEP_SECONDS)
    print(f"final loss {loss.item():.8f}")
