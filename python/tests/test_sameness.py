import multiprocessing
import os
import random
import time
import unittest

from torch.utils.data import DataLoader, get_worker_info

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


class OneAtATime:
    """The first of several workers raises while the others hold the handle."""

    def __init__(self):
        self.is_held, self.arrivals = multiprocessing.Event(), multiprocessing.Semaphore(0)

    def __len__(self):
        return 64

    def __getitem__(self, index):
        worker = get_worker_info()
        if worker and worker.id > 0:
            self.hold()
        elif worker and (worker.num_workers > 1 or self.is_held.is_set()):
            for _ in range(worker.num_workers - 1):
                self.arrivals.acquire(timeout=1)
            raise OSError("the handle is in use")
        return index

    def hold(self):
        self.is_held.set()
        self.arrivals.release()
        time.sleep(0.1)
        self.is_held.clear()


class Hanging(OneAtATime):
    def hold(self):
        self.arrivals.release()
        time.sleep(11)
        os._exit(0)


def faults_of(dataset, samples, seed, workers=2, seconds=60):
    reader = Reader(DataLoader(dataset, 8), iter, {"count_by": ""})
    sets = reader.choose(samples, SETS)
    return Experiment(reader, workers, sets, seed, time.monotonic() + seconds).judge()


class FewSamplesTest(unittest.TestCase):
    def test_samples_that_follow_earlier_ones_are_no_race(self):
        """Two of them come out the same twice under one seed in eight."""
        found = {seed: faults_of(Mosaics(), 2, seed) for seed in range(16)}
        self.assertEqual({seed: faults for seed, faults in found.items() if faults}, {})


class RaisingWorkerTest(unittest.TestCase):
    def test_the_others_have_ended_before_one_is_tried_alone(self):
        self.assertEqual(faults_of(OneAtATime(), 8, 0), {"shared_state"})

    def test_others_that_hang_do_not_cost_the_verdict(self):
        found = faults_of(Hanging(), 8, 0, workers=3, seconds=9)
        self.assertEqual(found, {"shared_state"})
