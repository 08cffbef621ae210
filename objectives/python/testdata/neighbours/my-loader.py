from items import Items
from torch.utils.data import DataLoader


class Doubled(Items):
    def __getitem__(self, index):
        return 2 * super().__getitem__(index)


def make(num_workers=0, prefetch_factor=None, batch_size=1, start="fork"):
    return DataLoader(
        Doubled(),
        batch_size,
        num_workers=num_workers,
        prefetch_factor=prefetch_factor,
        multiprocessing_context=start if num_workers else None,
    )
