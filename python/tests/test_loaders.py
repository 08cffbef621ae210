import itertools
import unittest

import torch
import webdataset
from timm.data.loader import MultiEpochsDataLoader
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler, Sampler

from feedtune_agent import loaders

DATA = list(range(64))


def order(loader):
    return [int(sample) for batch in loader for sample in batch]


class Endless(Sampler):
    def __len__(self):
        return len(DATA)

    def __iter__(self):
        return itertools.cycle(DATA)


class Curriculum(Endless):
    def set_epoch(self, epoch):
        raise AssertionError("this would change the work")


class AdapterTest(unittest.TestCase):
    def test_each_kind_finds_its_adapter(self):
        shards = webdataset.WebDataset("a-{0..2}.tar", shardshuffle=False)
        for loader, name, count in (
            (DataLoader(DATA), "TorchAdapter", 0),
            (DataLoader(shards), "TorchAdapter", 3),
            (MultiEpochsDataLoader(DATA), "RepeatingAdapter", 0),
            (webdataset.WebLoader(shards), "WebLoaderAdapter", 3),
            ([[1]], "Adapter", 0),
        ):
            adapter = loaders.adapter_for(loader)
            self.assertEqual((type(adapter).__name__, adapter.shards(loader)), (name, count))

    def test_a_copy_has_the_knobs_and_the_samples_and_leaves_the_original(self):
        for kind in (DataLoader, MultiEpochsDataLoader):
            loader = kind(DATA, batch_size=8)
            adapter = loaders.adapter_for(loader)
            before, config = adapter.knobs(loader), {"workers": 1, "prefetch": 3, "batch_size": 16}
            clone = adapter.configured(loader, config)
            self.assertEqual(adapter.knobs(clone), {**before, **config})
            self.assertEqual([len(batch) for batch in clone], [16] * 4)
            self.assertEqual(order(clone), DATA)
            self.assertEqual([len(batch) for batch in adapter.indices(clone)], [16] * 4)
            self.assertEqual(adapter.describe(clone)["restarts_workers"], kind is DataLoader)
            self.assertEqual((adapter.knobs(loader), order(loader)), (before, DATA))

    def test_an_iterator_that_outlasts_the_length_is_known(self):
        for loader, ends in (
            (DataLoader(DATA, 8), True),
            (DataLoader(DATA, None), True),
            (DataLoader(DATA, 8, sampler=Endless()), False),
            (MultiEpochsDataLoader(DATA, 8), False),
        ):
            self.assertEqual(loaders.adapter_for(loader).ends_at_length(loader), ends)

    def test_a_sampler_with_a_seed_of_its_own_reads_other_data_in_each_trial(self):
        def seeded():
            return torch.Generator().manual_seed(0)

        def first_epoch(build, seed):
            loader = build()
            loaders.adapter_for(loader).reshuffle(loader, seed)
            return order(loader)

        for build in (
            lambda: DataLoader(DATA, 8, sampler=DistributedSampler(DATA, 1, 0)),
            lambda: DataLoader(
                DATA, batch_sampler=BatchSampler(DistributedSampler(DATA, 1, 0), 8, False)
            ),
            lambda: DataLoader(DATA, 8, shuffle=True, generator=seeded()),
            lambda: DataLoader(DATA, 8, sampler=RandomSampler(DATA, generator=seeded())),
            lambda: MultiEpochsDataLoader(DATA, 8, sampler=DistributedSampler(DATA, 1, 0)),
        ):
            self.assertNotEqual(first_epoch(build, 1), first_epoch(build, 2))
            self.assertEqual(first_epoch(build, 1), first_epoch(build, 1))

        ranks = [DataLoader(DATA, 8, sampler=DistributedSampler(DATA, 2, rank)) for rank in (0, 1)]
        self.assertEqual(sorted(n for r in ranks for n in first_epoch(lambda r=r: r, 5)), DATA)
        loader = DataLoader(DATA, 8, sampler=Curriculum())
        loaders.adapter_for(loader).reshuffle(loader, 5)
        self.assertEqual(next(iter(loader)).tolist(), DATA[:8])
