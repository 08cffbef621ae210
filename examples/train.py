"""Trains a small ResNet on JPEG files, which it first writes into ./photos.

feedtune run --live -- python examples/train.py
"""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import models, transforms

FOLDER, CLASSES, PHOTOS = Path("photos"), 4, 384
Sample = tuple[torch.Tensor, int]


def write_photos() -> None:
    """Each is a part of the Mandelbrot set, in the colours of its class."""
    FOLDER.mkdir(exist_ok=True)
    for number in range(PHOTOS):
        if not (path := FOLDER / f"{number % CLASSES}-{number}.jpg").exists():
            left = -2 + number / PHOTOS
            shape = Image.effect_mandelbrot((160, 120), (left, -1, left + 2, 1), 40)
            scales = [1 + (number + band) % CLASSES for band in range(3)]
            bands = [shape.point([v * scale % 256 for v in range(256)]) for scale in scales]
            Image.merge("RGB", bands).resize((1600, 1200), Image.Resampling.NEAREST).save(path)


class Photos(Dataset[Sample]):
    def __init__(self) -> None:
        self.paths = sorted(FOLDER.glob("*.jpg"))
        self.transform = transforms.Compose(
            [transforms.Resize(40), transforms.CenterCrop(32), transforms.ToTensor()]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample:
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), int(self.paths[index].name[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=4)
    epochs = parser.parse_args().epochs
    write_photos()
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=CLASSES).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(Photos(), batch_size=16, shuffle=True)
    for _ in range(epochs):
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
    print(f"final loss {loss.item():.8f}")
