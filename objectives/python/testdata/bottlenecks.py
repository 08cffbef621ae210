"""Real DataLoaders, each built to have one bottleneck and known shares of work."""

import hashlib
import threading
import time
import urllib.request

from torch.utils.data import DataLoader, IterableDataset, get_worker_info


def burn(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def decode(seconds):
    burn(seconds)


def sharpen(seconds):
    burn(seconds)


def collate_slowly(samples):
    burn(0.002 * len(samples))
    return samples


class Items:
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        self.item()
        return index


def cpu(**knobs):
    """Half decoding, 30% transforming and 20% collating."""
    return DataLoader(
        Items(lambda: (decode(0.005), sharpen(0.003))), 4, collate_fn=collate_slowly, **knobs
    )


def storage(**knobs):
    """90% reading."""
    wait = threading.Event().wait

    def item():
        wait(0.027)
        decode(0.003)

    return DataLoader(Items(item), 4, **knobs)


def network(url, **knobs):
    return DataLoader(Items(lambda: urllib.request.urlopen(url).read()), 4, **knobs)


class TwoShards(IterableDataset):
    num_shards = 2

    def __iter__(self):
        for number in range(get_worker_info().id, 10**6, 2):
            time.sleep(0.01)
            yield number


def shards(**knobs):
    return DataLoader(TwoShards(), 4, **knobs)


def threads(**knobs):
    block = bytes(2 << 20)

    def item():
        pool = [threading.Thread(target=hashlib.sha512, args=(block,)) for _ in range(16)]
        for thread in pool:
            thread.start()
        for thread in pool:
            thread.join()

    return DataLoader(Items(item), **knobs)


def main_process(**knobs):
    for batch in DataLoader(Items(list), 4, **knobs):
        sharpen(0.02)
        yield batch


def make(kind, **knobs):
    return globals()[kind](**knobs)
