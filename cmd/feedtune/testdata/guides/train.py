"""The job that the guides call train.py."""

import argparse
import os
import time

import torch
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)


class Numbers:
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 1600

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return torch.tensor([index / 1600])


def train(seconds):
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), parser.parse_args().lr)
    for batch in DataLoader(Numbers(seconds), 8, shuffle=True):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        time.sleep(0.005)


if __name__ == "__main__":
    train(0.003)
