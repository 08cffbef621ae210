"""Data that sleeps, and a log of the samples that a loop has seen."""

import os
import time

import numpy as np

EPOCHS = int(os.environ.get("EPOCHS", "1"))
LENGTH = int(os.environ.get("LENGTH", "1024"))
SECONDS = 0.008


def load(index):
    time.sleep(SECONDS)
    return {"x": np.full(4, index, np.float32), "labels": np.ones(1, np.float32)}


class Numbers:
    def __init__(self, length=LENGTH):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return load(index)

    def __repr__(self):
        return "Numbers"


class Pairs(Numbers):
    def __getitem__(self, index):
        return tuple(load(index).values())


def saw(samples):
    """Each rank has a log of its own, since ranks write in no fixed order."""
    log = os.environ["SEEN"] + os.environ.get("RANK", "") if "SEEN" in os.environ else os.devnull
    with open(log, "a") as seen:
        seen.write("".join(f"{sample}\n" for sample in samples))
