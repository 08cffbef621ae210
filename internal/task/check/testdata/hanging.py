"""A loader with one forked worker and no PyTorch, so that a new process starts at once."""

import multiprocessing
import threading
import time


def hold(lock, held):
    with lock:
        held.set()
        time.sleep(0.2)


def wait_for_lock(lock):
    with lock:
        pass


class Loader:
    def __init__(self, trouble, num_workers):
        self.trouble, self.num_workers = trouble, num_workers
        self.multiprocessing_context = multiprocessing.get_context("fork")
        self.lock, held = threading.Lock(), threading.Event()
        if trouble == "lock":
            threading.Thread(target=hold, args=(self.lock, held), name="refresher-1").start()
            held.wait()

    def batches(self):
        wait_for_lock(self.lock)
        began = time.monotonic()
        while self.trouble == "busy" and time.monotonic() - began < 0.8:
            pass
        for start in range(0, 32, 4):
            if self.trouble == "stuck" and start == 8:
                threading.Event().wait()
            time.sleep(0.1 if self.trouble == "trickle" else 0)
            yield list(range(start, start + 4))

    def work(self, pipe):
        for batch in self.batches():
            pipe.send(batch)
        pipe.send(None)

    def __iter__(self):
        if not self.num_workers:
            return self.batches()
        ours, theirs = multiprocessing.Pipe()
        self.multiprocessing_context.Process(target=self.work, args=(theirs,), daemon=True).start()
        return iter(ours.recv, None)


def make(trouble, num_workers=1):
    time.sleep(0.8 if trouble == "slow_factory" else 0)
    return Loader(trouble, num_workers)
