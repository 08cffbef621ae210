import itertools
import os
import random
import time
import unittest

import torch
from torch.utils.data import DataLoader

from . import handle_cases, worker_cases
from .comparing import command_of, compare, new_evidence
from .worker_cases import Fetching

SOUND = """tensors torch_noise all_generators rare_flips fresh_entropy generator_by_index clock
    slow_clocks process_id constant text unbatched lazily_opened_file positioned_reads memory_map
    connection_for_each_process cache cache_of_random_samples counter log_on_a_connection
    generator_seeded_in_each_worker generator_seeded_on_first_use generator_in_workers_only
    generator_seeded_for_each_sample seed_that_is_put_back mosaic_of_recent_samples rotated_images
    log_that_workers_share ragged_batches mixup_in_collate sharded_stream endless_stream
    shuffled_stream_that_drops_the_last"""
DRAWS = "draws_in_epochs draws_in_workers"
FLAWED = {
    "shared_descriptor": "shared_state",
    "shared_buffered_file_and_noise": "shared_state",
    "shared_archive": "shared_state",
    "file_that_is_read_whole": "shared_state",
    "shared_file_at_the_end": "shared_state",
    "copied_generator": DRAWS,
    "copied_generator_among_global_draws": DRAWS,
    "copied_generator_that_only_flips": DRAWS,
    "constant_worker_seed": DRAWS,
    "cursor": DRAWS,
    "seed_by_worker_number": "draws_in_epochs",
    "changed_in_place": "in_place",
    "noise_added_in_place": "in_place",
    "vocabulary": "history",
    "vocabulary_in_collate": "history",
    "scaled_by_worker_init": "worker_setup",
    "seeds_the_global_generator": "reseeding",
    "unsharded_stream": "unsharded",
    "stream_that_never_asks": "unsplit",
    "stream_that_packs": "other_samples",
}


def faults_of(cases, name, own=0, workers=2):
    found = compare(lambda config: cases.make(name, config["workers"]), own, workers)
    return " ".join(found["faults"]) or ("" if found["is_shown"] else found["unchecked"])


class AuditTest(unittest.TestCase):
    def test_sound_loaders_pass(self):
        found = {name: faults_of(worker_cases, name) for name in SOUND.split()}
        self.assertEqual({name: faults for name, faults in found.items() if faults}, {})
        self.assertEqual(faults_of(worker_cases, "file_opened_by_worker_init", 2, 3), "")

    def test_each_fault_is_named(self):
        self.assertEqual({name: faults_of(worker_cases, name) for name in FLAWED}, FLAWED)
        self.assertIn("shared_state", faults_of(worker_cases, "stream_on_a_shared_descriptor"))

    def test_code_that_was_written_for_one_count_is_caught(self):
        for name in "seeds_for_two_workers", "files_for_two_workers", "stream_shared_out_for_two":
            self.assertEqual(faults_of(worker_cases, name, 2, 3), "worker_count", name)

    def test_real_handles_that_were_opened_before_the_fork(self):
        """A library that reads at a position is safe. One that seeks or holds a slot is not."""
        self.addCleanup(handle_cases.build.cache_clear)  # h5py crashes on a file object at exit
        wanted = dict.fromkeys(["hdf5", "lmdb_without_locks", "sqlite"], "")
        wanted |= dict.fromkeys(["hdf5_through_stdio", "hdf5_in_a_file_object"], "shared_state")
        wanted |= {"lmdb": "raises_in_worker", "server": "shared_state"}
        self.assertEqual({name: faults_of(handle_cases, name) for name in wanted}, wanted)

    def test_a_slow_loader_is_asked_for_four_samples(self):
        loads = torch.zeros(1).share_memory_()
        loader = DataLoader(Fetching(lambda i: (loads.add_(1), time.sleep(0.1), i)[2]), 64)
        found = compare(loader, 0, 8)
        self.assertEqual((found["is_shown"], found["any_workers"], int(loads)), (True, True, 4))

    def test_a_loader_that_hangs_in_a_fork_is_not_shown(self):
        own = os.getpid()
        loader = DataLoader(Fetching(lambda i: i if os.getpid() == own else time.sleep(60)), 4)
        found = compare(loader, 0, 2, seconds=0.3)
        self.assertEqual((found["is_shown"], found["faults"]), (False, []))

    def test_any_iterable_is_compared_by_its_first_batches(self):
        def factory(batch_of):
            return lambda config: (batch_of(n, config["workers"]) for n in itertools.count())

        for batch_of, is_shown in (
            (lambda n, workers: [0] * 4, True),
            (lambda n, workers: [random.random() for _ in range(4)], True),
            (lambda n, workers: [os.urandom(4) for _ in range(4)], False),
            (lambda n, workers: [n + workers / 7] * 4, False),
        ):
            self.assertEqual(compare(factory(batch_of), 0, 2, 1)["is_shown"], is_shown)

    def test_a_wrapper_is_judged_by_the_loader_within(self):
        def wrapped(name):
            return lambda config: iter(b for b in worker_cases.make(name, config["workers"]))

        self.assertTrue(compare(wrapped("torch_noise"), 0, 2)["is_shown"])
        self.assertEqual(compare(wrapped("vocabulary"), 0, 2)["faults"], ["history"])


class ProbesTest(unittest.TestCase):
    """What the audit's few samples cannot show, a probe's own batches do."""

    def probe(self, dataset, step=lambda: None, between=lambda: None, **options):
        options = options or {"batch_size": 16}
        loader = DataLoader(dataset, num_workers=2, **options)
        command = command_of(0, 2, own={}, arguments={}, seconds=60)
        with new_evidence(has_loop=True) as evidence:
            evidence.meet(DataLoader(dataset, **options), 0)
            self.assertEqual(evidence.compare(command, lambda _: loader, iter)["faults"], [])
            with evidence.starting(loader, command):
                batches = iter(loader)
            evidence.loop.before_step(loader)
            for _ in batches:
                step()
                evidence.loop.after_step()
            evidence.loop.epoch_edge(is_start=False)
            between()
            evidence.loop.epoch_edge(is_start=True)
            return evidence.end_trial(len(dataset))

    def test_batches_that_pass_are_counted(self):
        found = self.probe(Fetching(lambda i: i))
        self.assertEqual((found["faults"], found["epochs_unseen"]), ([], False))
        self.assertGreaterEqual(found["samples"], 16)

    def test_a_rare_change_of_state_is_named(self):
        rare = []

        def fetch(index):
            time.sleep(0.005)
            return len(rare) if index != 20 else rare.append(index) or 0

        found = self.probe(Fetching(fetch))
        self.assertEqual(found["faults"], ["changes_state"])
        self.assertEqual(found["subjects"], {"changes_state": "rare"})

    def test_a_change_by_the_loop_is_dated(self):
        labels = torch.zeros(100_000)
        dataset = Fetching(lambda i: labels[i])

        def change():
            labels[50_000] += 1

        self.assertEqual(self.probe(dataset, step=change)["faults"], ["loop_within_epoch"])
        self.assertEqual(self.probe(dataset, between=change)["faults"], ["loop_between_epochs"])
        labels.share_memory_()
        self.assertEqual(self.probe(dataset, change, change)["faults"], [])

    def test_an_attribute_that_loading_never_reads_may_change(self):
        dataset = Fetching(lambda i: i)
        found = self.probe(dataset, step=lambda: setattr(dataset, "steps", object()))
        self.assertEqual(found["faults"], [])

    def test_a_sampler_that_the_loop_steers_is_named(self):
        sampler = Steered()
        found = self.probe(Fetching(int), lambda: sampler.losses.append(1), sampler=sampler)
        self.assertEqual(found["faults"], ["steered_sampler"])


class Steered:
    def __init__(self):
        self.losses = []

    def __iter__(self):
        return (len(self.losses) for _ in range(8))
