"""Reads a loader for `feedtune check`, and writes down what it delivered. feedtune judges that."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from .. import loaders
from ..loaders import torch_workers
from ..loaders.data import length_of
from ..protocol import Survey
from . import batch_log, fields, samples
from .counting import Counter
from .progress import Progress
from .rewinding import rewound

Findings = dict[str, Any]


class LoaderSurvey:
    def __init__(self, build: Callable[[], Any], command: Survey) -> None:
        self.build, self.command = build, command
        self.folder = os.path.join(command["folder"], str(_rank()))

    def run(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        with contextlib.closing(Progress(self.folder)) as self.progress:
            found = self._survey()
        with open(os.path.join(self.folder, "pass.json"), "w") as file:
            json.dump(found, file)

    def _survey(self) -> Findings:
        loader = self._fresh_loader()
        adapter, about = loaders.adapter_for(loader), self.facts
        batch_sampler = getattr(loader, "batch_sampler", None)
        found: Findings = {
            "workers": self.workers,
            "batch_size": Counter.of(self.command, about).expected or 0,
            "shards": about["shards"],
            "drops_last": any(
                getattr(part, "drop_last", False) for part in (loader, batch_sampler)
            ),
            "epoch_batches": length_of(loader) or 0,
            "dataset_length": length_of(getattr(loader, "dataset", None)) or 0,
            "has_indices": adapter.indices(loader) is not None,
            "groups": adapter.indices(loader) is not None and _groups(batch_sampler),
            "state": _state_holder(loader)[0],
        }
        own_sampler = batch_sampler if found["groups"] else None
        with rewound(own_sampler), torch_workers.counting_batches() as by_worker:
            if self.command["logged_batches"]:
                found.update(self._log(loader))
            elif self.command["indices"]:
                found.update(self._read_indices(adapter.indices(loader) or ()))
            elif self.command["resume_after"]:
                found.update(self._resume(loader))
            else:
                found.update(self._read(loader))
        found["by_worker"] = [by_worker[n] for n in range(max(by_worker, default=-1) + 1)]
        return found

    def _fresh_loader(self) -> Any:
        command, seeds = self.command, self.command["rank_seeds"]
        self.progress.building()
        loaders.reseed(seeds[_rank()] if seeds else command["seed"])
        loader = self.build()
        adapter = loaders.adapter_for(loader)
        if command["no_workers"] and adapter.knobs(loader).get("workers"):
            loader = adapter.configured(loader, {"workers": 0})
        for holder in ("sampler", "batch_sampler", "dataset"):
            set_epoch = getattr(getattr(loader, holder, None), "set_epoch", None)
            if callable(set_epoch):  # also for epoch 0: a script's copies share their sampler
                set_epoch(command["epoch"])
        self.facts = adapter.describe(loader)
        self.workers = self.facts["effective"].get("workers", command["workers"]) or 0
        self.progress.starting(
            0 if command["indices"] else self.workers, self.facts["forks_workers"]
        )
        return loader

    def _log(self, loader: Any) -> Findings:
        def batches() -> Iterator[Any]:
            began = time.monotonic()
            for batch in loader:
                self.progress.add(1)
                yield batch
                if time.monotonic() - began > command["seconds"] and not command["reference"]:
                    late.append(True)
                    return

        command, late = self.command, list[bool]()
        most, file = command["logged_batches"], os.path.join(command["reference"], str(_rank()))
        if command["reference"]:
            return batch_log.compare(batches(), most, file, command["tolerance"])
        found = batch_log.write(batches(), most, os.path.join(self.folder, "batches"))
        return {**found, "is_late": any(late)}

    def _read_indices(self, sampler: Iterable[Any]) -> Findings:
        found = self._read(sampler, as_indices=True)
        if self.command["epoch"] and found["complete"]:
            # A sampler that counts its own epochs shows a new order only the second time.
            later = self._read(sampler, as_indices=True)
            return later if later["samples"] else found
        return found

    def _read(
        self, batches: Iterable[Any], as_indices: bool = False, most_batches: int = 0
    ) -> Findings:
        command = self.command
        counter = Counter.of(command, self.facts)
        hashes: dict[str, list[int]] = {}
        sizes: list[int] = []
        kinds = fields.Kinds(self.folder, command["keep"])
        began, first, total, count, complete = time.monotonic(), 0.0, 0, 0, False
        for batch in batches:
            count, first = count + 1, first or time.monotonic()
            size = len(batch) if as_indices else counter.count(batch)
            columns = {"index": batch} if as_indices else samples.columns_of(batch, size, counter)
            for name, column in columns.items():
                column_so_far = hashes.setdefault(name, [])
                column_so_far += [0] * (total - len(column_so_far)) + samples.hashes_of(column)
            if not as_indices:
                kinds.add(columns, total, size)
            total += size
            sizes.append(size)
            self.progress.add(size)
            is_late = time.monotonic() - first > command["seconds"]
            if is_late or total >= command["most_samples"] or count == most_batches:
                break
        else:
            complete = True
        return {
            "hashes": {name: seen + [0] * (total - len(seen)) for name, seen in hashes.items()},
            "kinds": kinds.summary(),
            "samples": total,
            "batches": count,
            "sizes": sizes,
            "complete": complete,
            "first_batch_seconds": max(0, first - began),
            "seconds": time.monotonic() - began,
        }

    def _resume(self, loader: Any) -> Findings:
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


def _groups(batch_sampler: Any) -> bool:
    """Whether a sampler decides which samples share a batch, and does not just cut an order."""
    return not type(batch_sampler).__module__.startswith(("torch.", "torchdata."))


def _each(iterator: Iterator[Any]) -> Iterator[Any]:
    """Goes on where it stands, and stays open when a loop over this ends."""
    while (batch := next(iterator, samples.MISSING)) is not samples.MISSING:
        yield batch


def _state_holder(loader: Any) -> tuple[str, Any]:
    for name, holder in (("loader", loader), ("dataset", getattr(loader, "dataset", None))):
        if hasattr(holder, "state_dict") and hasattr(holder, "load_state_dict"):
            return name, holder
    return "", None
