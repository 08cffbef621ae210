import random
import time
import unittest

from torch.utils.data import DataLoader

from feedtune_agent.sameness.indexed import SETS, Experiment
from feedtune_agent.sameness.reading import Reader


class Mosaics:
    """Each sample takes three of those that were read lately, as Ultralytics' do."""

    def __init__(self):
        self.recent = []

    def __len__(self):
        return 64

    def __getitem__(self, index):
        if index not in self.recent:
            self.recent.append(index)
        return 1000 * index + sum(random.choices(self.recent, k=3))


def faults_of(dataset, samples, seed):
    reader = Reader(DataLoader(dataset, 8), iter, {"count_by": ""})
    return Experiment(reader, 2, reader.choose(samples, SETS), seed, time.monotonic() + 60).judge()


class FewSamplesTest(unittest.TestCase):
    def test_samples_that_follow_earlier_ones_are_no_race(self):
        """Two of them come out the same twice under one seed in eight."""
        found = {seed: faults_of(Mosaics(), 2, seed) for seed in range(16)}
        self.assertEqual({seed: faults for seed, faults in found.items() if faults}, {})
