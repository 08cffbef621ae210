"""Ten samples in every kind of batch."""

import collections
import dataclasses

import numpy as np
import torch
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader, default_collate

Pair = collections.namedtuple("Pair", "inputs targets")


@dataclasses.dataclass
class Record:
    name: str
    inputs: torch.Tensor


class Plain:
    def __init__(self, inputs):
        self.epoch = 1
        self.inputs = inputs


def images(items):
    return torch.zeros(len(items), 3, 5, 5)


def ragged(items):
    return [torch.zeros(3, 5 + i, 5) for i in items]


COLLATE = {
    "tensor": images,
    "numpy": lambda items: np.zeros((len(items), 7)),
    "pair": lambda items: default_collate([(torch.zeros(3, 5), i) for i in items]),
    "lookalike_pair": lambda items: [images(items), images(items)],
    "dict": lambda items: {"source": "web", "weights": torch.zeros(7), "x": images(items)},
    "nested": lambda items: ({"ids": {"left": images(items)}}, None),
    "user_dict": lambda items: collections.UserDict(input_ids=images(items)),
    "strings": lambda items: [f"text {i}" for i in items],
    "strings_and_labels": lambda items: default_collate([(f"text {i}", i) for i in items]),
    "dataclass": lambda items: Record("batch", images(items)),
    "namedtuple": lambda items: Pair(images(items), list(items)),
    "object": lambda items: Plain(images(items)),
    "detection": lambda items: (ragged(items), [{"boxes": torch.zeros(i, 4)} for i in items]),
    "ragged_targets": lambda items: (images(items), [[0] * i for i in items]),
    "ragged": ragged,
    "uncollated": lambda items: [(torch.zeros(3, 5), i) for i in items],
    "records": lambda items: [{"ids": [1, 2, 3, 4]} for _ in items],
    "time_major": lambda items: torch.zeros(9, len(items)),
    "packed": lambda items: pack_sequence([torch.zeros(6) for _ in items]),
    "crops": lambda items: (torch.zeros(5 * len(items), 3), torch.tensor(items)),
}


def make(kind="tensor", batch_size=4):
    return DataLoader(range(10), batch_size, collate_fn=COLLATE[kind])
