"""Other libraries' loaders under `feedtune run`, against what a job gets from them alone."""

import atexit
import functools
import gc
import itertools
import os
import tempfile
import time
import unittest
from unittest import mock

import grain
import litdata
import torch
from litdata.streaming import Cache
from monai.data import ThreadDataLoader
from timm.data.loader import MultiEpochsDataLoader
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
from transformers.trainer_utils import seed_worker

from feedtune_agent import loaders
from feedtune_agent.sameness.check import SamenessCheck

from .applying import applying

CONFIG_FOLDER = tempfile.TemporaryDirectory()
atexit.register(CONFIG_FOLDER.cleanup)
with mock.patch.dict(os.environ, YOLO_OFFLINE="true", YOLO_CONFIG_DIR=CONFIG_FOLDER.name):
    from ultralytics.data.build import InfiniteDataLoader

DATA = list(range(24))
ONE_THREAD = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)


def train(kind, workers, between_epochs=lambda loader: None):
    """Each step draws, as dropout does."""
    torch.manual_seed(0)
    loader, seen = kind(DATA, batch_size=4, shuffle=True, num_workers=workers), []
    for _ in range(3):
        seen += [(batch.tolist(), torch.rand(1).item()) for batch in loader]
        between_epochs(loader)
    return seen, loader.num_workers


def flat(batches):
    return [int(sample) for batch in batches for sample in batch]


def check(loader, own, **tried):
    adapter = loaders.adapter_for(loader)
    sameness = SamenessCheck(functools.partial(adapter.configured, loader), iter)
    command = {"arguments": own | tried, "own": own, "workers": tried.get("workers"), "seed": 1}
    command.update(batch_size=None, count_by="", samples_per_batch=0, knob="")
    try:
        result = sameness.run(command, time.monotonic() + 60)
    finally:
        sameness.close()
    return result["faults"], result["unchecked"], result["samples"] > 0


def grain_loader(source=DATA):
    sampler = grain.samplers.IndexSampler(len(source), shuffle=True, seed=0, num_epochs=1)
    steps = [grain.transforms.Batch(4)]
    return grain.DataLoader(
        data_source=source, sampler=sampler, operations=steps, read_options=ONE_THREAD
    )


def grain_dataset(source=DATA):
    batches = grain.MapDataset.source(source).shuffle(0).to_iter_dataset(ONE_THREAD).batch(4)
    return batches.mp_prefetch(grain.MultiprocessingOptions(0))


class SharedPosition:
    position = 0

    def __len__(self):
        return 64

    def __getitem__(self, index):
        self.position = index
        time.sleep(0.001)
        return self.position


class LibrariesTest(unittest.TestCase):
    def test_the_order_and_the_draws_are_the_same(self):
        for kind in (
            MultiEpochsDataLoader,
            InfiniteDataLoader,
            StatefulDataLoader,
            ThreadDataLoader,
        ):
            for own in (0, 1):
                alone, _ = train(kind, own)
                with self.subTest(kind=kind, own=own), applying(workers=2, prefetch=4):
                    self.assertEqual(train(kind, own), (alone, 2))

    def test_ultralytics_may_start_its_iterator_anew(self):
        alone, _ = train(InfiniteDataLoader, 0, InfiniteDataLoader.reset)
        with applying(workers=2):
            self.assertEqual(train(InfiniteDataLoader, 0, InfiniteDataLoader.reset), (alone, 2))

    def test_each_passes_the_check(self):
        for kind in (InfiniteDataLoader, StatefulDataLoader, ThreadDataLoader):
            loader = kind(list(range(256)), batch_size=4, shuffle=True)
            self.assertEqual(check(loader, {"workers": 0}, workers=2), ([], "", True), kind)

    def test_a_resume_keeps_the_count_of_its_state(self):
        def build():
            torch.manual_seed(0)
            return StatefulDataLoader(DATA, 4, shuffle=True)

        def interrupt():
            loader = build()
            return flat(itertools.islice(loader, 2)), loader.state_dict()

        whole = flat(build())
        with applying(workers=2):
            tuned = interrupt()
        for workers, (before, state) in ((0, interrupt()), (2, tuned)):
            with applying(workers=1) as said:
                loader = build()
                loader.load_state_dict(state)
                self.assertEqual((before + flat(loader), loader.num_workers), (whole, workers))
            self.assertIn(f"needs {workers} workers", said.getvalue())

    def test_litdata_gives_each_sample_once_across_a_resume(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        cache = Cache(folder, chunk_size=4)
        for number in DATA:
            cache[number] = number
        cache.done()
        cache.merge()

        def build():
            return litdata.StreamingDataLoader(litdata.StreamingDataset(folder), batch_size=2)

        self.assertEqual(check(build(), {"workers": 0}, workers=2), ([], "", True))
        with applying(workers=2):
            loader = build()
            before, state = flat(itertools.islice(loader, 3)), loader.state_dict()
        with applying(workers=3):
            loader = build()
            loader.load_state_dict(state)
            self.assertEqual((sorted(before + flat(loader)), loader.num_workers), (DATA, 2))

    def test_grain_keeps_its_order_under_threads_and_its_processes_on_a_resume(self):
        for build in (grain_loader, grain_dataset):
            alone, batches = flat(build()), iter(build())
            before, state = flat(itertools.islice(batches, 2)), batches.get_state()
            with applying(workers=0, read_threads=8, read_ahead=16):
                self.assertEqual(flat(build()), alone)
            with applying(workers=2) as said:
                batches = iter(build())
                batches.set_state(state)
                self.assertEqual(before + flat(batches), alone)
                self.assertIn("needs 0 workers", said.getvalue())
        with applying(workers=2):
            batches = iter(grain_dataset())
            self.assertEqual(sorted(flat(batches)), DATA)
            self.assertIn("iterators_in_use_states", batches.get_state())

    def test_a_grain_source_that_is_wrong_in_threads_is_caught(self):
        own = {"read_threads": 1, "read_ahead": 4}
        for build in (grain_loader, grain_dataset):
            sound = check(build(list(range(64))), own, read_threads=8, read_ahead=8)
            self.assertEqual(sound, ([], "", True))
            faults = check(build(SharedPosition()), own, read_threads=8, read_ahead=8)[0]
            self.assertIn("thread_count", faults)

    def test_the_trainers_seeds_follow_the_new_count(self):
        seeding = functools.partial(seed_worker, num_workers=0, rank=1)
        with applying(workers=3):
            loader = DataLoader(DATA, worker_init_fn=seeding)
        self.assertEqual(loader.worker_init_fn.keywords, {"num_workers": 3, "rank": 1})

    def test_no_descriptor_stays_with_the_exit_handlers_of_pinned_workers(self):
        gc.collect()
        before = len(os.listdir("/dev/fd"))
        loader = DataLoader(DATA, num_workers=2, collate_fn=list)
        batches = iter(loader)
        for worker in batches._workers:  # as PyTorch does, where there is a GPU
            atexit.register(batches._clean_up_worker, worker)
        loaders.adapter_for(loader).close(batches)
        del batches, worker
        time.sleep(0.2)  # the queues' threads close their pipes
        gc.collect()
        self.assertLessEqual(len(os.listdir("/dev/fd")), before)
