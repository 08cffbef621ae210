"""Real HDF5, LMDB and database handles that are opened before the fork."""

import functools
import io
import os
import socket
import sqlite3
import tempfile
import threading

import h5py
import lmdb
import numpy as np
from torch.utils.data import DataLoader

ROWS = np.random.default_rng(0).integers(0, 255, (400, 8192), dtype=np.uint8)


class Rows:
    def __init__(self, fetch):
        self.fetch = fetch

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return np.frombuffer(self.fetch(index), np.uint8).copy()


def hdf5(path, opened=lambda path: path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("rows", data=ROWS, chunks=(1, ROWS.shape[1]), compression="gzip")
    return h5py.File(opened(path), rdcc_nbytes=0, **options)["rows"].__getitem__


def lmdb_environment(path, **options):
    with (
        lmdb.open(path, 1 << 26, **options) as environment,
        environment.begin(write=True) as transaction,
    ):
        for index, row in enumerate(ROWS):
            transaction.put(b"%d" % index, row.tobytes())
    environment = lmdb.open(path, readonly=True, **options)

    def fetch(index):
        with environment.begin() as transaction:
            return transaction.get(b"%d" % index)

    return fetch


def sqlite(path):
    database = sqlite3.connect(path)
    database.execute("CREATE TABLE t (row)")
    database.executemany("INSERT INTO t VALUES (?)", [(row.tobytes(),) for row in ROWS])
    database.commit()
    return lambda i: database.execute("SELECT row FROM t WHERE rowid = ?", (i + 1,)).fetchone()[0]


def server(_):
    client, served = socket.socketpair(type=socket.SOCK_DGRAM)

    def serve():
        while True:
            served.send(ROWS[int(served.recv(8))])

    threading.Thread(target=serve, daemon=True).start()
    return lambda i: (client.send(b"%d" % i), client.recv(ROWS.shape[1]))[1]


CASES = {
    "hdf5": hdf5,
    "hdf5_through_stdio": functools.partial(hdf5, driver="stdio"),
    "hdf5_in_a_file_object": functools.partial(hdf5, opened=io.FileIO),
    # A fork uses up a slot with each read, and a slow machine is asked for only four.
    "lmdb": functools.partial(lmdb_environment, max_readers=2),
    "lmdb_without_locks": functools.partial(lmdb_environment, lock=False),
    "sqlite": sqlite,
    "server": server,
}


@functools.cache
def build(case):
    return Rows(CASES[case](os.path.join(tempfile.mkdtemp(), "data")))


def make(case, num_workers=0):
    return DataLoader(build(case), 16, shuffle=True, num_workers=num_workers)
