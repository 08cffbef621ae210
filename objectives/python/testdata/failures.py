"""Real DataLoaders that fail, hang or only seem to."""

import atexit
import os
import resource
import signal
import tempfile
import threading
import time
import urllib.request
from multiprocessing import resource_tracker, shared_memory

import torch
from torch.utils.data import DataLoader, IterableDataset

MIB = 1 << 20


class Items:
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        return self.item(index)


def slowly(value, seconds=0.005):
    time.sleep(seconds)
    return value


def loader(item, **knobs):
    return DataLoader(Items(item), **knobs)


def tensors(**knobs):
    return loader(lambda _: slowly(torch.ones(4 * MIB, dtype=torch.uint8), 0.03), **knobs)


def blobs(**knobs):
    """The batch hides its size, so its queues have to be filled to be known."""

    class Opaque:
        @property
        def nbytes(self):
            raise RuntimeError

    for _ in tensors(**knobs):
        yield Opaque()


def hoarding(**knobs):
    kept = []
    return loader(lambda index: slowly(kept.append(b"x" * 8 * MIB) or index), **knobs)


def killed(**knobs):
    return loader(lambda _: os.kill(os.getpid(), signal.SIGKILL), **knobs)


def many_tensors(**knobs):
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    return loader(lambda _: [torch.ones(1) for _ in range(100)], **knobs)


def cuda_in_fork(**knobs):
    # A machine without a GPU cannot start CUDA in the parent, so only that fact is feigned.
    parent = os.getpid()
    torch.cuda._is_in_bad_fork = lambda: os.getpid() != parent
    return loader(lambda _: torch.cuda.init(), **knobs)


def unpicklable(**knobs):
    return loader(lambda index: index, multiprocessing_context="spawn", **knobs)


def deadlock(**knobs):
    lock = threading.Lock()
    lock.acquire()
    return loader(lambda _: lock.acquire(), **knobs)


def late_deadlock(**knobs):
    return loader(lambda index: slowly(index, 3600 if index > 3 else 0.005), **knobs)


def patient_client(url, **knobs):
    def fetch(_):
        while True:
            try:
                return len(urllib.request.urlopen(url).read())
            except OSError:
                time.sleep(60)

    return loader(fetch, **knobs)


def raising(**knobs):
    return loader(lambda index: {}[index], **knobs)


def slow_import(**knobs):
    def compute(_):
        until = time.monotonic() + 2
        while time.monotonic() < until:
            pass

    return loader(slowly, worker_init_fn=compute, **knobs)


class Filling(IterableDataset):
    def __iter__(self):
        buffer = [slowly(b"x" * MIB, 0.1) for _ in range(20)]
        while True:
            yield slowly(len(buffer))


def filling(**knobs):
    return DataLoader(Filling(), **knobs)


def bad_ending(how):
    try:
        while True:
            yield slowly([1])
    finally:
        time.sleep(3600) if how == "hang" else os.abort()


def littering(log, hangs):
    """Holds one segment as Python's tracker knows it, and one as MosaicML Streaming does."""
    tracked = shared_memory.SharedMemory(create=True, size=MIB)
    own = shared_memory.SharedMemory(create=True, size=MIB)
    resource_tracker.unregister(own._name, "shared_memory")
    atexit.register(lambda: open(log + ".asked", "w").close())
    torch.multiprocessing.set_sharing_strategy("file_system")
    with open(log, "w") as file:
        print(f"/dev/shm/{tracked.name}", f"/dev/shm/{own.name}", tempfile.mkdtemp(), file=file)
    for _ in loader(lambda _: slowly(torch.ones(9)), num_workers=1):
        yield slowly([1], 3600 if hangs else 0)


def make(trouble, **knobs):
    return globals()[trouble](**knobs)
