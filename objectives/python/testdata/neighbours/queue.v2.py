"""No import statement can name this file, and a spawned worker must still find its class."""

import multiprocessing


class Batch(list):
    pass


def make():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return [pool.apply(Batch, ([1, 2, 3],))] * 1000
