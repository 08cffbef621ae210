"""A training step of ResNet-18, on the GPU if there is one. Ranks do not share their gradients."""

from __future__ import annotations

import os
from typing import Any

import numpy
import torch
import torchvision


class Step:
    def __init__(self, classes: int) -> None:
        self.device = torch.device("cpu")
        if torch.cuda.is_available():
            number = int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count()
            self.device = torch.device("cuda", number)
        self.model = torchvision.models.resnet18(num_classes=classes).to(self.device)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3)

    def __call__(self, batch: tuple[Any, Any]) -> float:
        images, labels = (self._tensor(part) for part in batch)
        self.model.train(len(images) > 1)  # batch norm cannot learn from a last batch of one
        scores = self.model(images.permute(0, 3, 1, 2) / 255)
        loss = torch.nn.functional.cross_entropy(scores, labels.reshape(-1).long())
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        self.optimizer.step()
        return loss.item()  # which waits for the GPU

    def _tensor(self, part: Any) -> torch.Tensor:
        tensor = part if torch.is_tensor(part) else torch.from_numpy(numpy.asarray(part))
        return tensor.to(self.device, non_blocking=True)
