"""A study's check of the same training, on other libraries' loaders."""

import atexit
import functools
import gc
import os
import tempfile
import time
import unittest

import grain
import litdata
from litdata.streaming import Cache
from monai.data import ThreadDataLoader
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from feedtune_agent import loaders
from feedtune_agent.apply.listener import Applier

from .comparing import compare
from .slow_libraries import InfiniteDataLoader

ONE_THREAD = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)


def setUpModule():
    loaders.intercept(Applier([], is_exact=False), unknown_classes=False)


def check(loader, own, **tried):
    adapter = loaders.adapter_for(loader)
    build = functools.partial(adapter.configured, loader)
    result = compare(build, own.get("workers"), tried.get("workers"), own=own, tried=own | tried)
    return result["faults"], result["unchecked"], result["is_shown"]


def grain_loader(source):
    sampler = grain.samplers.IndexSampler(len(source), shuffle=True, seed=0, num_epochs=1)
    steps = [grain.transforms.Batch(4)]
    return grain.DataLoader(
        data_source=source, sampler=sampler, operations=steps, read_options=ONE_THREAD
    )


def grain_dataset(source):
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


class CheckTest(unittest.TestCase):
    def test_each_passes_the_check(self):
        for kind in (InfiniteDataLoader, StatefulDataLoader, ThreadDataLoader):
            loader = kind(list(range(256)), batch_size=4, shuffle=True)
            self.assertEqual(check(loader, {"workers": 0}, workers=2), ([], "", True), kind)

    def test_litdata_passes_the_check(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        cache = Cache(folder, chunk_size=4)
        for number in range(24):
            cache[number] = number
        cache.done()
        cache.merge()
        loader = litdata.StreamingDataLoader(litdata.StreamingDataset(folder), batch_size=2)
        self.assertEqual(check(loader, {"workers": 0}, workers=2), ([], "", True))

    def test_a_grain_source_that_is_wrong_in_threads_is_caught(self):
        own = {"read_threads": 1, "read_ahead": 4}
        for build in (grain_loader, grain_dataset):
            sound = check(build(list(range(64))), own, read_threads=8, read_ahead=8)
            self.assertEqual(sound, ([], "", True))
            faults = check(build(SharedPosition()), own, read_threads=8, read_ahead=8)[0]
            self.assertIn("thread_count", faults)

    def test_no_descriptor_stays_with_the_exit_handlers_of_pinned_workers(self):
        gc.collect()
        before = len(os.listdir("/dev/fd"))
        loader = DataLoader(range(24), num_workers=2, collate_fn=list)
        batches = iter(loader)
        for worker in batches._workers:  # as PyTorch does, where there is a GPU
            atexit.register(batches._clean_up_worker, worker)
        loaders.adapter_for(loader).close(batches)
        del batches, worker
        time.sleep(0.2)  # the queues' threads close their pipes
        gc.collect()
        self.assertLessEqual(len(os.listdir("/dev/fd")), before)
