"""The knobs that feedtune adds to a DataLoader. Each is a file, and has a row in probe/extra.go.

A loader only notes them, so its dataset and its collate_fn stay what the job gave it. They
travel with the collate_fn of its iterator, and act where that makes its fetcher.
"""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from ..patching import after_import, wrap
from ..protocol import Config
from . import fetch_threads, pack_tensors, reuse_memory, worker_threads

OFF: Config = {
    "fetch_threads": 1,
    "worker_threads": 0,
    "pack_tensors": False,
    "reuse_memory": False,
}
ATTRIBUTE = "_feedtune_knobs"


def active(loader: Any) -> Config:
    return dict(getattr(loader, "__dict__", {}).get(ATTRIBUTE, {}))


def change(loader: Any, config: Config) -> None:
    """Takes those of `config` that are ours. The others stay as they are."""
    wanted = {**active(loader), **{knob: config[knob] for knob in OFF if knob in config}}
    wanted = {knob: value for knob, value in wanted.items() if value != OFF[knob]}
    vars(loader).pop(ATTRIBUTE, None)
    if wanted:
        vars(loader)[ATTRIBUTE] = wanted
        _install()


class Carrier:
    def __init__(self, collate: Callable[[Any], Any], config: Config, pid: int) -> None:
        _install()  # a spawned worker first hears of the knobs when it unpickles this
        self.collate, self.config, self._pid = collate, config, pid

    def __reduce__(self) -> Any:
        return Carrier, (self.collate, self.config, self._pid)

    def __call__(self, samples: Any) -> Any:
        return self.collate(samples)

    def fetcher(self, create: Callable[[Callable[[Any], Any]], Any]) -> Any:
        config, collate = {**OFF, **self.config}, self.collate
        if os.getpid() != self._pid:  # some libraries' workers are threads
            if config["worker_threads"]:
                worker_threads.limit(config["worker_threads"])
            if config["reuse_memory"]:
                reuse_memory.enable()
            if config["pack_tensors"]:
                collate = pack_tensors.packing(collate)
        fetcher = create(collate)
        if config["fetch_threads"] > 1:
            fetcher.dataset = fetch_threads.Threaded(fetcher.dataset, config["fetch_threads"])
        return fetcher


@functools.cache
def _install() -> None:
    def starting(start: Callable[..., None], iterator: Any, loader: Any) -> None:
        start(iterator, loader)
        if active(loader):
            iterator._collate_fn = Carrier(iterator._collate_fn, active(loader), os.getpid())

    def creating(create: Any, kind: int, data: Any, batched: bool, collate: Any, drop: bool) -> Any:
        if not isinstance(collate, Carrier):
            return create(kind, data, batched, collate, drop)
        return collate.fetcher(lambda inner: create(kind, data, batched, inner, drop))

    def patch(module: Any) -> None:
        wrap(module._BaseDataLoaderIter, "__init__", starting)
        wrap(module._DatasetKind, "create_fetcher", creating)

    after_import("torch.utils.data.dataloader", patch)
