"""What a job gets under `feedtune run`, against what it gets alone."""

import random
import unittest
from unittest import mock

import numpy as np
import torch
from torch.utils.data import DataLoader, WeightedRandomSampler

from feedtune_agent.script import state

from .applying import applying

SCALE = 1


class Numbers:
    def __init__(self, noise=0):
        self.values, self.noise = list(range(24)), noise

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        noise = self.noise * torch.rand(1) if self.noise else 0
        return torch.tensor([float(SCALE * self.values[index])]) + noise


class EagerBatches:
    """It shuffles as soon as it is asked for an iterator, which PyTorch does twice for workers."""

    def __iter__(self):
        return iter(torch.randperm(24).reshape(-1, 4).tolist())


def train(own, epochs=3, each_epoch=None, each_step=None, noise=0, **options):
    torch.manual_seed(0)
    data = Numbers(noise)
    loader = DataLoader(data, **own, **(options or {"batch_size": 4, "shuffle": True}))
    model = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    optimizer, seen = torch.optim.SGD(model.parameters(), 1e-5), []
    for _ in range(epochs):
        each_epoch and each_epoch(data)
        batches = iter(loader)
        torch.rand(1)
        for batch in batches:
            seen += batch.flatten().tolist()
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            each_step and each_step(data, loader, len(seen))
    return seen, [p.tolist() for p in model.parameters()]


def settings(workers, persistent):
    return {"num_workers": workers, "persistent_workers": persistent}


class RunTest(unittest.TestCase):
    def same(self, own, tuned, says="", **options):
        alone = train(settings(*own), **options)
        with applying(workers=tuned[0], persistent_workers=tuned[1]) as said:
            self.assertEqual(train(settings(*own), **options), alone, (own, tuned))
        self.assertEqual(len(said.getvalue().splitlines()), 1 + bool(says), said.getvalue())
        self.assertIn(says, said.getvalue())

    def test_the_order_and_the_weights_are_the_same_bit_for_bit(self):
        modes = (0, False), (1, False), (2, True)
        for own in modes:
            for tuned in set(modes) - {own}:
                self.same(own, tuned)
                self.same(own, tuned, batch_sampler=EagerBatches())
        self.same(
            (0, False), (2, True), batch_size=None, sampler=WeightedRandomSampler([1] * 24, 9)
        )

    def test_random_transforms_stay_independent(self):
        for own, tuned in (((0, False), (2, True)), ((2, True), (2, False))):
            with applying(workers=tuned[0], persistent_workers=tuned[1]):
                seen, _ = train(settings(*own), noise=0.5)
            self.assertEqual(len(set(seen)), 72)

    def test_a_change_between_epochs_restarts_persistent_workers(self):
        def resample(data):
            data.values = torch.randperm(50)[:24].tolist()

        self.same((1, False), (2, True), "dataset.values between epochs", each_epoch=resample)

    def test_a_change_within_an_epoch_brings_the_own_settings_back(self):
        def relabel(data, loader, samples):
            if samples >= 32:
                data.values[samples % 24] += 10

        self.same((0, False), (2, True), "own settings from here on", each_step=relabel)

    def test_a_look_at_the_loader_in_mid_epoch_does_not_restart_it(self):
        def peek(data, loader, samples):
            if samples == 8:
                next(iter(loader))

        self.same((1, False), (2, True), each_step=peek)

    def test_changes_are_seen_wherever_they_hide(self):
        data, hidden = Numbers(), [0]
        data.array, data.tensor, data.table = np.zeros(9), torch.zeros(9), {"a": {"b": 1}}
        data.transform, data.rng = lambda: hidden[0], random.Random()
        for name, change in {
            "dataset.values": data.values.reverse,
            "dataset.array": lambda: data.array.put(4, 1),
            "dataset.tensor": lambda: data.tensor[4].add_(1),
            "dataset.table[0]": lambda: data.table["a"].update(b=2),
            "hidden": lambda: hidden.insert(0, 1),
            "SCALE": lambda: self.enterContext(mock.patch(f"{__name__}.SCALE", 2)),
            None: data.rng.random,
        }.items():
            before = state.state_of(dataset=data)
            change()
            self.assertEqual(state.first_change(before, state.state_of(dataset=data)), name)

    def test_a_look_loads_no_sample_of_a_dataset_that_is_a_container(self):
        for kind, content in ((list, [[1]]), (dict, {0: [1]})):
            loads = mock.Mock()
            names = "__getitem__", "__iter__", "__len__", "values"
            data = type("Lazy", (kind,), dict.fromkeys(names, lambda *_, f=loads: f()))(content)
            before = state.state_of(dataset=data)
            data.epoch = 1
            self.assertIsNotNone(state.first_change(before, state.state_of(dataset=data)))
            loads.assert_not_called()
