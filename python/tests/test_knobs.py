import ctypes
import io
import os
import random
import resource
import threading
import time
import unittest

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from feedtune_agent import loaders
from feedtune_agent.measure import payload

from .comparing import compare


def configured(loader, **config):
    return loaders.adapter_for(loader).configured(loader, config)


class Calls(Dataset):
    def __init__(self, fetch, length=64):
        self.fetch, self.length = fetch, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.fetch(index)


def as_it_is(sample):
    return sample


def odd_batch(index):
    base = torch.arange(24.0) + index
    return {
        "base": base,
        "again": base,
        "view": base[4:].view(4, 5).T,
        "kinds": [torch.tensor(True), torch.ones(3, dtype=torch.bfloat16), torch.empty(0, 2)],
        "large": torch.ones(1 << 16),
        "conjugate": torch.tensor([1j]).conj(),
        "learnt": torch.ones(1, requires_grad=True),
        "text": "kept",
    }


class WeighingTest(unittest.TestCase):
    def test_a_sparse_tensor_does_not_hide_the_others(self):
        batch = [torch.ones(4), torch.eye(3).to_sparse(), torch.ones(2)]
        self.assertEqual(payload.weigh(batch)["tensors"], 3)


class PackingTest(unittest.TestCase):
    def first(self, **options):
        loader = DataLoader(
            Calls(odd_batch, 1), None, num_workers=1, collate_fn=as_it_is, **options
        )
        return next(iter(loader)), next(iter(configured(loader, pack_tensors=True)))

    def test_a_batch_arrives_as_it_would_have(self):
        plain, packed = self.first()
        self.assertEqual(packed.pop("text"), plain.pop("text"))
        torch.testing.assert_close(packed, plain, rtol=0, atol=0, check_stride=True)
        self.assertTrue(plain["base"].is_shared() and packed["large"].is_shared())
        self.assertFalse(packed["base"].is_shared())
        self.assertIs(packed["again"], packed["base"])
        self.assertTrue(packed["learnt"].requires_grad)
        packed["base"].zero_()
        self.assertEqual(packed["view"].sum(), 0)

    def test_spawned_workers_pack_too(self):
        _, packed = self.first(multiprocessing_context="spawn")
        self.assertFalse(packed["base"].is_shared())

    def test_a_stream_is_packed_in_every_epoch(self):
        class Stream(IterableDataset):
            def __iter__(self):
                return iter(torch.arange(4).split(1))

        loader = DataLoader(Stream(), 2, num_workers=1, persistent_workers=True, collate_fn=list)
        clone = configured(loader, pack_tensors=True)
        for _ in range(2):
            parts = [part for batch in clone for part in batch]
            self.assertEqual(
                [(int(p), p.is_shared()) for p in parts], [(i, False) for i in range(4)]
            )


class WorkerTest(unittest.TestCase):
    def in_worker(self, fetch, **config):
        loader = DataLoader(Calls(fetch, 1), None, num_workers=1, collate_fn=as_it_is, timeout=60)
        return next(iter(configured(loader, **config)))

    def test_the_pools_of_a_worker_are_bounded_although_its_parent_has_used_them(self):
        import cv2
        import threadpoolctl

        def sizes(_):
            cv2.GaussianBlur(np.zeros((900, 900), "uint8"), (9, 9), 2)
            np.ones((300, 300)) @ np.ones((300, 300))
            pools = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"]
            return max(p["num_threads"] for p in pools), cv2.getNumThreads()

        cv2.setNumThreads(4)
        with threadpoolctl.threadpool_limits(2, "blas"):
            self.assertEqual(sizes(0), (2, 4))
            self.assertEqual(self.in_worker(sizes, worker_threads=1), (1, 1))
            self.assertEqual(self.in_worker(sizes, worker_threads=8), (2, 4))
            self.assertEqual(sizes(0), (2, 4))

    def test_a_worker_reuses_the_pages_of_large_blocks(self):
        def faults(_):
            ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # no huge pages
            counts = []
            for _ in range(4):
                counts.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
                blocks = [bytearray(b"x") * (24 << 20) for _ in range(4)]
                del blocks
            return counts[3] - counts[2]

        self.assertLess(10 * self.in_worker(faults, reuse_memory=True), self.in_worker(faults))


class ThreadsTest(unittest.TestCase):
    def test_the_samples_of_a_batch_meet_and_keep_their_order(self):
        for workers in (0, 2):
            meeting = threading.Barrier(4)

            def fetch(index, meeting=meeting):
                meeting.wait(10)
                time.sleep(0.001 * (4 - index % 4))
                return index

            loader = DataLoader(Subset(Calls(fetch), range(16)), 4, num_workers=workers)
            clone = configured(loader, fetch_threads=4)
            self.assertEqual(torch.cat(list(clone)).tolist(), list(range(16)))
            self.assertIs(clone.dataset, loader.dataset)
            self.assertIs(clone.collate_fn, loader.collate_fn)

    def test_a_dataset_that_fetches_whole_batches_is_not_offered_them(self):
        class Batched(Calls):
            def __getitems__(self, indices):
                return indices

        for dataset, is_offered in (Calls(int), True), (Subset(Batched(int), [0]), False):
            loader = DataLoader(dataset, 4)
            offers = loaders.adapter_for(loader).extra_knobs(loader)
            self.assertEqual("fetch_threads" in offers, is_offered)


class Records(Calls):
    """Its one field is random, which hides a wrong record from a plain comparison."""

    def __init__(self, lock=None):
        super().__init__(None)
        self.file, self.lock = io.BytesIO(bytes(range(64))), lock

    def read(self, index):
        self.file.seek(index)
        return self.file.read(1)[0] + random.random()

    def __getitem__(self, index):
        if self.lock is None:
            return self.read(index)
        with self.lock:
            return self.read(index)


class Scratch(Calls):
    def __getitem__(self, index):
        self.latest = torch.tensor([index]) + torch.rand(1)
        return self.latest * 2


class Labels(Calls):
    def __getitem__(self, index):
        self.label = self.fetch(index)
        return self.label + random.random()


class OwnGenerator(Calls):
    generator = np.random.default_rng(0)

    def __getitem__(self, index):
        return index, self.generator.random()


class CheckTest(unittest.TestCase):
    def faults(self, dataset, workers, knob="fetch_threads", value=4, batch=4):
        loader = DataLoader(dataset, batch, num_workers=workers)
        found = compare(configured(loader, **{knob: value}), workers, workers)
        self.assertEqual(found["unchecked"], "")
        self.assertIn(knob, found["knobs"] + found["faults"])
        return [fault for fault in found["faults"] if fault == knob]

    def test_a_dataset_that_is_wrong_in_threads_is_caught(self):
        def only_in_one_thread(index):
            assert threading.current_thread() is threading.main_thread()
            return index

        for workers in (0, 1):
            for dataset in Records(), Scratch(None), Calls(only_in_one_thread):
                self.assertEqual(self.faults(dataset, workers), ["fetch_threads"], dataset)

    def test_a_race_is_caught_although_most_samples_are_alike(self):
        for rare in range(8):
            labels = Labels(lambda index, rare=rare: index == rare)
            self.assertEqual(self.faults(labels, 0, batch=8), ["fetch_threads"], rare)

    def test_a_dataset_that_is_safe_in_threads_passes(self):
        def augmented(index):
            noise = torch.rand(2)
            return index + noise + np.random.rand() + random.random()

        for workers in (0, 1):
            for dataset in Records(threading.Lock()), Calls(augmented), OwnGenerator(None):
                self.assertEqual(self.faults(dataset, workers), [], dataset)

    def test_a_sample_that_follows_the_size_of_a_pool_is_caught(self):
        sized = Calls(lambda index: index + len(os.environ.get("MKL_NUM_THREADS", "")))
        self.assertEqual(self.faults(sized, 1, "worker_threads", 1), ["worker_threads"])
        self.assertEqual(self.faults(sized, 1, "pack_tensors", True), [])
