"""Reaches into the workers that the job starts itself, which stay what PyTorch makes them.

Advice travels with each batch's indices, and the outcome with the batch. Both unpickle to the
bare value, so PyTorch's queues carry what they always do.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import multiprocessing.util
import operator
import os
import pickle
import sys
import time
from typing import Any

from .. import failsafe
from ..failsafe import safely
from ..knobs import reuse_memory
from ..knobs.pack_tensors import Packed
from ..patching import wrap
from ..source import is_library
from . import passes, pool, slots, stream
from .advice import Advice, Outcome
from .speculator import Load, Speculator
from .worker import cpu_times

# A spawned worker may be unable to import feedtune, and must then load as it would have.
RECEIVE = f"""
try:
    import {__name__} as receiver
    receiver.receive(advice)
except (ImportError, OSError):
    pass
"""
_advice: Advice | None = None


class Call:
    """It is the function's result once it has been unpickled."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._recipe = function, arguments

    def __reduce__(self) -> Any:
        return self._recipe


def with_advice(indices: Any, advice: Advice) -> Call:
    receive = Call(exec, RECEIVE, {"advice": pickle.dumps(advice)})
    return Call(operator.itemgetter(1), (receive, indices))


def receive(advice: bytes) -> None:
    failsafe.is_quiet = True
    safely(_receive, advice)


def _receive(advice: bytes) -> None:
    global _advice
    _loader_of(os.getpid())
    _advice = pickle.loads(advice)


class OwnWorker:
    def __init__(self) -> None:
        self._speculator = Speculator(is_main=False)
        self._cpu, self._seconds = cpu_times(), 0.0
        fetchers = sys.modules["torch.utils.data._utils.fetch"]
        for kind in (fetchers._MapDatasetFetcher, fetchers._IterableDatasetFetcher):
            wrap(kind, "fetch", self._fetch)
        multiprocessing.util.Finalize(None, pool.close_all, exitpriority=0)

    def _fetch(self, load: Load, fetcher: Any, indices: Any) -> Any:
        global _advice
        advice, _advice = _advice, None
        if advice is None:  # a loader within the dataset
            return load(fetcher, indices)
        if hasattr(fetcher, "dataset_iter") or failsafe.failure:
            outcome, began = Outcome(advice.settings, -1), time.perf_counter()
            if not failsafe.failure:
                load = stream.with_extras(load, advice, outcome)
            batch = load(fetcher, indices)
            outcome.seconds, outcome.error = time.perf_counter() - began, failsafe.failure
        else:
            slot = safely(slots.take, advice.slot, self._seconds) if advice.slot else None
            safely(_import_all, advice.imports)
            modules = len(sys.modules)
            with slot or contextlib.nullcontext():
                batch, outcome = self._speculator.fetch(load, fetcher, indices, advice)
            if advice.watches_draws and len(sys.modules) > modules:
                outcome.imports = safely(_libraries_since, modules) or ()
            self._seconds = outcome.seconds
        sent = safely(self._with_outcome, batch, advice, outcome)
        return batch if sent is None else sent

    def _with_outcome(self, batch: Any, advice: Advice, outcome: Outcome) -> Call:
        before, self._cpu = self._cpu, cpu_times()
        outcome.cpu = tuple(c + now - then for c, now, then in zip(outcome.cpu, self._cpu, before))
        outcome.ready_at = time.perf_counter()
        if advice.settings["added"].get("reuse_memory"):
            reuse_memory.enable()
        if advice.settings["added"].get("pack_tensors"):
            batch = Call(*_packed(batch))
        return Call(arrive, advice.pass_number, outcome, batch)


def _import_all(names: tuple[str, ...]) -> None:
    """A guarded worker may not import, so each new one would fail at what loading imports late."""
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def _libraries_since(count: int) -> tuple[str, ...]:
    modules = list(sys.modules.items())[count:]
    files = ((name, getattr(module, "__dict__", {}).get("__file__")) for name, module in modules)
    return tuple(name for name, file in files if file and is_library(file))


def _packed(batch: Any) -> tuple[Any, ...]:
    function, arguments = Packed(batch).__reduce__()
    return function, *arguments


@functools.cache
def _loader_of(pid: int) -> OwnWorker:
    return OwnWorker()


def arrive(pass_number: int, outcome: Outcome, batch: Any) -> Any:
    current = passes.by_number.get(pass_number)
    if current is not None:
        safely(current.hear, outcome)
    return batch
