"""What can be told of a DataLoader's workers, even where another library wraps the loader."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter as Tally
from collections.abc import Iterator
from types import FrameType, SimpleNamespace
from typing import Any, Callable

WORKER_ITERATORS = {
    "torch.utils.data.dataloader": "_MultiProcessingDataLoaderIter",
    "torchdata.stateful_dataloader.stateful_dataloader": "_StatefulMultiProcessingDataLoaderIter",
}
# The functions in which a DataLoader idles until a worker delivers.
IDLE_FRAMES = {("selectors.py", "select"), ("threading.py", "wait")}


def is_awaiting_batch(frame: FrameType) -> bool:
    """Such a wait survives an exception, as it does Ctrl-C. Other code may not expect one."""
    if (frame.f_code.co_filename.rpartition("/")[2], frame.f_code.co_name) not in IDLE_FRAMES:
        return False
    caller: FrameType | None = frame
    while caller is not None and caller.f_code.co_name != "_try_get_data":
        caller = caller.f_back
    return caller is not None


@contextlib.contextmanager
def counting_batches() -> Iterator[Tally[int]]:
    """Counts each worker's batches, in the versions of PyTorch that pass its number on."""
    by_worker: Tally[int] = Tally()

    def counting(original: Callable[..., Any]) -> Callable[..., Any]:
        def process(iterator: Any, data: Any, *rest: Any) -> Any:
            if rest:
                by_worker[rest[0]] += 1
            return original(iterator, data, *rest)

        return process

    with contextlib.ExitStack() as undo:
        for module, name in WORKER_ITERATORS.items():
            owner: Any = getattr(sys.modules.get(module), name, None)
            if hasattr(owner, "_process_data"):
                undo.callback(setattr, owner, "_process_data", owner._process_data)
                owner._process_data = counting(owner._process_data)
        yield by_worker


@contextlib.contextmanager
def hurrying() -> Iterator[None]:
    """PyTorch ends a worker that is still loading, but only after 5 s for each."""
    settings: Any = sys.modules.get("torch.utils.data._utils") or SimpleNamespace()
    usual = getattr(settings, "MP_STATUS_CHECK_INTERVAL", None)
    settings.MP_STATUS_CHECK_INTERVAL = 0.02
    try:
        yield
    finally:
        settings.MP_STATUS_CHECK_INTERVAL = usual


def queue_of(iterator: Any) -> Any:
    """Where the loop waits for its workers. It is None if a thread that pins memory does that."""
    queue = getattr(iterator, "_data_queue", None)
    return queue if hasattr(queue, "_poll") else None
