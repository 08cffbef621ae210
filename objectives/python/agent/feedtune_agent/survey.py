"""Reads a loader for `feedtune check`, and writes down what it delivered. feedtune judges that."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import sys
import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from . import errors, facts, fields, samples
from .channel import Channel, Message
from .counting import Counter
from .trial import reseed

WORKER_ITERATORS = {
    "torch.utils.data.dataloader": "_MultiProcessingDataLoaderIter",
    "torchdata.stateful_dataloader.stateful_dataloader": "_StatefulMultiProcessingDataLoaderIter",
}


def run_survey(channel: Channel, build: Callable[[], Any], command: Message) -> None:
    try:
        Survey(build, command).run()
    except BaseException as error:
        channel.send("failed", **errors.describe(error, "the loader"))
    else:
        channel.send("surveyed")


class Survey:
    def __init__(self, build: Callable[[], Any], command: Message) -> None:
        self.build, self.command = build, command
        self.folder = os.path.join(command["folder"], str(_rank()))

    def run(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        loader = self._fresh_loader()
        about = facts.of_loader(loader)
        self.size = about["effective"].get("batch_size", self.command["batch_size"])
        found = {
            "workers": about["effective"].get("workers", self.command["workers"]) or 0,
            "batch_size": self.size or 0,
            "shards": about["shards"],
            "drops_last": bool(getattr(loader, "drop_last", False)),
            "epoch_batches": facts.length_of(loader) or 0,
            "dataset_length": facts.length_of(getattr(loader, "dataset", None)) or 0,
            "has_indices": _indices_of(loader) is not None,
            "state": _state_holder(loader)[0],
        }
        with _counting_workers() as by_worker:
            if self.command["indices"]:
                found.update(self._read(_indices_of(loader) or (), as_indices=True))
            elif self.command["resume_after"]:
                found.update(self._resume(loader))
            else:
                found.update(self._read(loader))
        found["by_worker"] = [by_worker[n] for n in range(max(by_worker, default=-1) + 1)]
        with open(os.path.join(self.folder, "pass.json"), "w") as file:
            json.dump(found, file)

    def _fresh_loader(self) -> Any:
        reseed(self.command["seed"])
        loader = self.build()
        for holder in ("sampler", "batch_sampler", "dataset"):
            set_epoch = getattr(getattr(loader, holder, None), "set_epoch", None)
            if self.command["epoch"] and callable(set_epoch):
                set_epoch(self.command["epoch"])
        return loader

    def _read(
        self, batches: Iterable[Any], as_indices: bool = False, most_batches: int = 0
    ) -> Message:
        command = self.command
        counter = Counter(self.size, command["count_by"], command["samples_per_batch"])
        prints: dict[str, list[int]] = {}
        kinds = fields.Kinds(self.folder, command["keep"])
        began, first, total, count, complete = time.monotonic(), 0.0, 0, 0, False
        for batch in batches:
            count, first = count + 1, first or time.monotonic()
            size = len(batch) if as_indices else counter.count(batch)
            columns = {"index": batch} if as_indices else samples.columns_of(batch, size, counter)
            for name, column in columns.items():
                column_so_far = prints.setdefault(name, [])
                column_so_far += [0] * (total - len(column_so_far)) + samples.prints_of(column)
            if not as_indices:
                kinds.add(columns, total, size)
            total += size
            is_late = time.monotonic() - first > command["seconds"]
            if is_late or total >= command["most_samples"] or count == most_batches:
                break
        else:
            complete = True
        return {
            "prints": {name: seen + [0] * (total - len(seen)) for name, seen in prints.items()},
            "kinds": kinds.summary(),
            "samples": total,
            "batches": count,
            "complete": complete,
            "first_batch_seconds": max(0, first - began),
            "seconds": time.monotonic() - began,
        }

    def _resume(self, loader: Any) -> Message:
        iterator = iter(loader)
        before = self._read(_each(iterator), most_batches=self.command["resume_after"])
        state = pickle.dumps(_state_holder(loader)[1].state_dict())
        expected = self._read(_each(iterator))
        del iterator, loader
        loader = self._fresh_loader()
        began = time.monotonic()
        _state_holder(loader)[1].load_state_dict(pickle.loads(state))
        loading = time.monotonic() - began
        resumed = self._read(loader)
        resumed["first_batch_seconds"] += loading
        return {**resumed, "before": before, "expected": expected}


def _rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(os.environ.get("RANK", "0"))


def _each(iterator: Iterator[Any]) -> Iterator[Any]:
    """Goes on where it stands, and stays open when a loop over this ends."""
    while (batch := next(iterator, samples.MISSING)) is not samples.MISSING:
        yield batch


def _state_holder(loader: Any) -> tuple[str, Any]:
    for name, holder in (("loader", loader), ("dataset", getattr(loader, "dataset", None))):
        if hasattr(holder, "state_dict") and hasattr(holder, "load_state_dict"):
            return name, holder
    return "", None


def _indices_of(loader: Any) -> Iterable[Any] | None:
    """A sampler tells the order of a whole epoch without loading anything."""
    return getattr(loader, "batch_sampler", None) if facts.is_stream(loader) is False else None


@contextlib.contextmanager
def _counting_workers() -> Iterator[Tally[int]]:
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
