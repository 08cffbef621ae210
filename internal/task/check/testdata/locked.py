"""A DataLoader with no knob for its workers, which start while a thread holds a lock."""

import threading
import time

from torch.utils.data import DataLoader

LOCK = threading.Lock()


def refresh(held):
    with LOCK:
        held.set()
        time.sleep(1)


class Guarded:
    def __len__(self):
        return 64

    def __getitem__(self, index):
        with LOCK:
            return index


def make(start):
    held = threading.Event()
    threading.Thread(target=refresh, args=(held,)).start()
    held.wait()
    return DataLoader(Guarded(), 4, shuffle=True, num_workers=2, multiprocessing_context=start)
