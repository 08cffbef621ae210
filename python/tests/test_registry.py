import unittest

import accelerate
from torch.utils.data import DataLoader

from .applying import applier, applying


class RegistryTest(unittest.TestCase):
    def test_rebuilt_loaders_on_one_dataset_stay_apart(self):
        data = list(range(8))
        with applying():
            train = DataLoader(data, 2, shuffle=True)
            evaluation = DataLoader(data, 4)
            rebuilt = accelerate.Accelerator().prepare(train, evaluation)
            self.assertEqual(
                [applier._registry.of(loader.base_dataloader).number for loader in rebuilt], [1, 2]
            )
