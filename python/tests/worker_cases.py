"""Loaders whose samples depend on their workers, and sound ones that only look as if they did."""

import functools
import io
import itertools
import os
import random
import socket
import sqlite3
import struct
import tempfile
import time
import zipfile

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info

LENGTH = 400
FOLDER = tempfile.mkdtemp()
RECORDS, ARCHIVE, TABLE = (os.path.join(FOLDER, name) for name in ("records", "a.zip", "t.db"))
np.arange(LENGTH).repeat(512).tofile(RECORDS)
with zipfile.ZipFile(ARCHIVE, "w") as archive:
    for n in range(LENGTH):
        archive.writestr(str(n), random.randbytes(3000))
with sqlite3.connect(TABLE) as database:
    database.execute("CREATE TABLE t (n)")
    database.executemany("INSERT INTO t VALUES (?)", [(n,) for n in range(LENGTH)])


class Fetching:
    """The state of each case hides in a closure."""

    def __init__(self, fetch):
        self.fetch = fetch

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        return self.fetch(index)


class Streaming(IterableDataset):
    def __init__(self, produce):
        self.produce, self.share = produce, (0, 1)

    def __iter__(self):
        info = get_worker_info()
        return iter(self.produce(self, *((info.id, info.num_workers) if info else (0, 1))))


def record(file, index):
    file.seek(index * 4096)
    return struct.unpack("q", file.read(4096)[:8] or bytes(8))[0]


def shared_descriptor():
    file = io.FileIO(RECORDS)
    return lambda i: record(file, i)


def shared_buffered_file_and_noise():
    file = io.BufferedReader(io.FileIO(RECORDS))
    return lambda i: record(file, i) + torch.rand(2)


def shared_archive():
    return functools.partial(lambda a, i: a.read(str(i)), zipfile.ZipFile(ARCHIVE))


def copied_generator():
    rng = np.random.default_rng()
    return lambda i: i + rng.random(3)


def copied_generator_among_global_draws():
    rng = random.Random(1)
    return lambda i: torch.rand(3) + rng.random()


def copied_generator_that_only_flips():
    rng = torch.Generator().manual_seed(3)
    return lambda i: i * (1 if torch.rand(1, generator=rng) < 0.5 else -1)


def constant_worker_seed():
    return lambda i: np.random.rand(), {"worker_init_fn": lambda _: np.random.seed(7)}


def seed_by_worker_number():
    return lambda i: np.random.rand(), {"worker_init_fn": np.random.seed}


def seeds_for_two_workers():
    return lambda i: random.random(), {
        "worker_init_fn": lambda n: random.seed(get_worker_info().seed - n + n % 2)
    }


def files_for_two_workers():
    return lambda i: i, {"worker_init_fn": lambda n: ["a", "b"][n]}


def changed_in_place():
    rows = torch.arange(1.0, LENGTH + 1)[:, None]
    return lambda i: rows[i].mul_(0.5)


def noise_added_in_place():
    rows = np.zeros((LENGTH, 2))
    return lambda i: np.add(rows[i], np.random.rand(2), out=rows[i])


def scaled_by_worker_init():
    scale = [1]
    return lambda i: i * scale[0], {"worker_init_fn": lambda _: scale.insert(0, 255)}


def seeds_the_global_generator():
    return lambda i: (torch.manual_seed(i), torch.rand(2))[1]


def vocabulary():
    ids = {}
    return lambda i: ids.setdefault(i % 50, len(ids))


def vocabulary_in_collate():
    ids = {}
    return lambda i: i, {"collate_fn": lambda words: [ids.setdefault(w, len(ids)) for w in words]}


def file_that_is_read_whole():
    file = io.FileIO(RECORDS)
    file.readall()
    return lambda i: (file.seek(0), file.readall()[i])[1]


def shared_file_at_the_end():
    file = io.FileIO(RECORDS)
    return lambda i: record(file, i) if i >= LENGTH - 20 else i, {"shuffle": False}


def cursor():
    count = itertools.count()
    return lambda i: next(count)


def stream_that_packs():
    def produce(_, number, count):
        mine = range(number, LENGTH, count)
        return (a * 1000 + b for a, b in zip(mine[::2], mine[1::2]))

    return Streaming(produce)


def stream_that_never_asks():
    class Noisy(IterableDataset):
        def __iter__(self):
            return (i + random.random() for i in itertools.count())

    return Noisy()


def generator_seeded_for_each_sample():
    rng = random.Random()
    return lambda i: (rng.seed(i), rng.random())[1]


def seed_that_is_put_back():
    def fetch(index):
        with torch.random.fork_rng([]):
            torch.manual_seed(index)
            return torch.rand(2)

    return fetch


def counter():
    counts = [0]
    return lambda i: (counts.append(counts.pop() + 1), i)[1]


def log_on_a_connection():
    ends = socket.socketpair()
    return lambda i: (ends[0].send(b"fetched"), i)[1]


def unsharded_stream():
    return Streaming(lambda *_: range(LENGTH))


def stream_shared_out_for_two():
    def prepare(number):
        get_worker_info().dataset.share = number, 2

    return Streaming(lambda s, *_: range(s.share[0], LENGTH, s.share[1])), {
        "worker_init_fn": prepare
    }


def stream_on_a_shared_descriptor():
    file = io.FileIO(RECORDS)
    return Streaming(lambda _, n, count: (record(file, i) * 1000 + i for i in range(n, 60, count)))


def log_that_workers_share():
    log = io.FileIO(os.path.join(FOLDER, "log"), "w+")
    return lambda i: (log.write(b"fetched\n"), i)


def lazily_opened_file():
    opened = functools.cache(lambda: io.FileIO(RECORDS))
    return lambda i: record(opened(), i)


def file_opened_by_worker_init():
    files = []
    return lambda i: record(files[0], i), {
        "worker_init_fn": lambda _: files.append(io.FileIO(RECORDS))
    }


def positioned_reads():
    descriptor = os.open(RECORDS, os.O_RDONLY)
    return lambda i: os.pread(descriptor, 8, i * 4096)


def memory_map():
    rows = np.memmap(RECORDS, np.int64, "r").reshape(LENGTH, -1)
    return lambda i: np.array(rows[i])


def connection_for_each_process():
    connect = functools.cache(lambda pid: sqlite3.connect(TABLE))
    return lambda i: connect(os.getpid()).execute("SELECT n FROM t WHERE n = ?", (i,)).fetchone()[0]


def cache():
    return functools.cache(lambda i: torch.full((3,), i))


def cache_of_random_samples():
    return functools.cache(lambda i: torch.rand(3))


def generator_seeded_in_each_worker():
    rngs = [np.random.default_rng(0)]
    return lambda i: rngs[-1].random(2), {
        "worker_init_fn": lambda _: rngs.append(np.random.default_rng(get_worker_info().seed))
    }


def generator_seeded_on_first_use():
    rng = functools.cache(lambda: np.random.default_rng(torch.initial_seed()))
    return lambda i: rng().random(2)


def generator_in_workers_only():
    rngs = [random]
    return lambda i: rngs[-1].random(), {"worker_init_fn": lambda _: rngs.append(random.Random())}


def mosaic_of_recent_samples():
    recent = []
    return lambda i: (recent.append(i), 1000 * i + sum(random.choices(recent, k=3)))[1]


def rotated_images():
    def fetch(index):
        image = Image.linear_gradient("L").resize((8, 8)).rotate(random.uniform(0, 360))
        return np.array(image), index

    return fetch


def ragged_batches():
    return lambda i: torch.full((1 + i % 7,), i), {"collate_fn": torch.nn.utils.rnn.pad_sequence}


def mixup_in_collate():
    def mix(samples):
        batch = torch.stack(samples)
        return batch + torch.rand(1) * batch.roll(1, 0)

    return lambda i: torch.full((2,), float(i)), {"collate_fn": mix}


def sharded_stream():
    return Streaming(
        lambda _, n, count: ({"id": i, "x": torch.rand(2)} for i in range(n, LENGTH, count))
    )


def shuffled_stream_that_drops_the_last():
    def produce(_, number, count):
        mine = range(number, LENGTH + 5, count)
        return random.sample(mine, len(mine))

    return Streaming(produce), {"drop_last": True}


SIMPLE = {
    "tensors": lambda: TensorDataset(torch.randn(LENGTH, 3), torch.arange(LENGTH) % 2),
    "torch_noise": lambda: lambda i: i + torch.randn(3),
    "all_generators": lambda: lambda i: (random.random(), np.random.rand(), torch.rand(1)),
    "rare_flips": lambda: lambda i: -i if random.random() < 0.1 else i,
    "fresh_entropy": lambda: lambda i: np.random.default_rng().random(2),
    "generator_by_index": lambda: lambda i: np.random.default_rng(i).random(2),
    "clock": lambda: lambda i: {"index": i, "at": time.time()},
    "slow_clocks": lambda: lambda i: (i, *(int(time.time() * k) for k in (1, 3, 10, 30, 100))),
    "process_id": lambda: lambda i: (i, os.getpid()),
    "constant": lambda: lambda i: torch.zeros(2),
    "text": lambda: lambda i: {"text": f"sample {i}", "label": i % 3},
    "unbatched": lambda: (lambda i: torch.full((4,), i), {"batch_size": None}),
    "endless_stream": lambda: Streaming(lambda _, n, count: itertools.count(n, count)),
    "hanging": lambda: lambda i: time.sleep(600) if get_worker_info() else i,
}


@functools.cache
def build(case):
    data = (SIMPLE.get(case) or globals()[case])()
    data, options = data if isinstance(data, tuple) else (data, {})
    return Fetching(data) if callable(data) else data, options


def make(case, num_workers=0):
    data, options = build(case)
    options = {"batch_size": 16, "shuffle": not isinstance(data, IterableDataset), **options}
    return DataLoader(data, num_workers=num_workers, **options)
