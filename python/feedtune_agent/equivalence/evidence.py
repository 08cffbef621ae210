"""Says after each trial what is known of whether its settings keep the samples the same."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

from .. import knobs, loaders
from ..apply import syscalls
from ..loaders.hooks import Iterate
from ..measure.sharding import ShardingWatch
from ..protocol import Compare, Comparison, Config, Reading
from .audit import Audit, Verdict
from .forks import Fork, Inconclusive, outcome_of
from .loop import LoopWatch
from .streams import Delivery, Order, StreamComparison, deliver
from .validation import Notes, Validation

# The other added knobs move a batch's bytes, and compute none.
AUDITED_KNOBS = ("worker_threads", "fetch_threads")
FIRST = ("workers", 0)


class Evidence:
    def __init__(self, notes: Path, sharding: ShardingWatch, has_loop: bool) -> None:
        self._notes, self._sharding = Notes(notes), sharding
        self._validation = Validation(self._notes)
        self.loop = LoopWatch(self._validation, self._notes) if has_loop else None
        self._audits: dict[tuple[str, int], Fork[Verdict]] = {}
        self._counted: set[tuple[str, int]] = set()
        # The DataLoader that the running trial's batches come from, if any does.
        self._loader: Any = None
        self._is_stream: bool | None = None
        self._splits: bool | None = None
        self._own_workers = 0

    def meet(self, loader: Any, own_workers: int) -> None:
        """Call it before the dataset is first read, which may open its files or fill its caches."""
        adapter, self._own_workers = loaders.adapter_for(loader), own_workers
        if adapter.fetches_in_pytorch:
            self._is_stream = adapter.is_stream(loader)
            self._start(loader, *FIRST)
            if not loader.num_workers:
                self._validation.loads_here()

    def _start(self, loader: Any, knob: str, value: int) -> None:
        if self._is_stream or (knob, value) in self._audits:
            return
        own, is_first = self._own_workers, (knob, value) == FIRST
        forks_workers = loaders.adapter_for(loader).describe(loader)["forks_workers"]

        def run() -> Verdict:
            audit = Audit(loader, own, forks_workers, is_first)
            if knob == "workers":
                return audit.of_workers(value or own)
            return audit.of_knob(knob, value)

        self._audits[knob, value] = Fork(run)

    def _verdict(self, key: tuple[str, int], deadline: float = 0) -> Verdict:
        try:
            return self._audits[key].result(deadline - time.monotonic())
        except KeyError:
            return Verdict()
        except Inconclusive as reason:
            return Verdict(unchecked=str(reason))

    @contextlib.contextmanager
    def starting(self, loader: Any, command: Reading) -> Iterator[None]:
        """Call it around the fetch of a trial's first batch."""
        adapter, data = loaders.adapter_for(loader), sys.modules.get("torch.utils.data.dataloader")
        if adapter.fetches_in_pytorch:
            self._begin(loader, command)
        if self._loader is not None or data is None or not adapter.is_known:
            yield
            return
        start = data._BaseDataLoaderIter.__init__

        def start_inner(iterator: Any, inner: Any) -> None:
            """A wrapper's workers may be those of a DataLoader within it."""
            if self._loader is None and inner.num_workers == command["workers"]:
                self._begin(inner, command)
            start(iterator, inner)

        data._BaseDataLoaderIter.__init__ = start_inner
        try:
            yield
        finally:
            if data._BaseDataLoaderIter.__init__ is start_inner:
                data._BaseDataLoaderIter.__init__ = start

    def _begin(self, loader: Any, command: Reading) -> None:
        self._loader, own = loader, command["own_workers"]
        self.meet(loader, loader.num_workers if own is None else own)
        for knob in knobs.active(loader).keys() & AUDITED_KNOBS:
            self._start(loader, knob, knobs.active(loader)[knob] if knob != "fetch_threads" else 8)
        first = self._verdict(FIRST)
        is_forked = loaders.adapter_for(loader).describe(loader)["forks_workers"]
        if self.loop is not None and (first.samples or self._is_stream):
            self.loop.begin_trial(loader, first.reads, bool(self._is_stream))
        if loader.num_workers and is_forked:
            if first.samples or self._is_stream or self.loop is None:
                self._validation.watch(loader, first.reads if self.loop else {})
            self._validation.begin_workers(validates_state=not (self._is_stream or first.change))

    def end_trial(self, delivered: int, deadline: float = 0) -> Comparison:
        """`delivered` counts the trial's samples. It waits until the deadline for the audits."""
        loader, self._loader = self._loader, None
        if self.loop is not None:
            self.loop.end_trial()
        found = _nothing()
        validated = self._validation.end_trial()
        if self.loop is None:
            self._validation.close()  # it would keep the trial's dataset alive
        if loader is None:
            return found
        if self._is_stream:
            self._judge_stream(found, loader, delivered)
        else:
            self._judge_audits(found, loader, validated, deadline)
        found["persistent"] = not loaders.adapter_for(loader).describe(loader)["restarts_workers"]
        notes, first = self._notes.read(), self._verdict(FIRST)
        has_seen_epochs = notes.pop(LoopWatch.SEEN, None) is not None
        found["epochs_unseen"] = bool(self.loop and syscalls.IS_KNOWN and not has_seen_epochs)
        if first.change or not first.samples:  # the audit says whether such changes matter
            notes.pop("changes_state", None)
        found["faults"] = sorted({*found["faults"], *notes})
        found["subjects"].update({fault: subject for fault, subject in notes.items() if subject})
        return found

    def _judge_audits(self, found: Comparison, loader: Any, validated: int, until: float) -> None:
        first = self._verdict(FIRST, until)
        is_audited = loader.num_workers in (0, max(2, self._own_workers), self._own_workers)
        key = FIRST if is_audited or not first.knows_workers else ("workers", loader.num_workers)
        if until and first.samples:
            self._start(loader, *key)
        verdicts = {key: self._verdict(key, until) for key in list(self._audits)}
        verdict = verdicts.get(key, Verdict())
        fresh = {k for k, v in verdicts.items() if v.samples and k not in self._counted}
        self._counted |= fresh
        found["samples"] = sum(verdicts[k].samples for k in fresh) + validated
        found["is_shown"], found["any_workers"] = verdict.samples > 0, not first.knows_workers
        found["knobs"] = [knob for knob in knobs.OFF if knob not in AUDITED_KNOBS]
        found["knobs"] += sorted({k for (k, _), v in verdicts.items() if v.samples} - {"workers"})
        # A later audit meets a dataset that the probes have read.
        later = {f for v in verdicts.values() for f in v.faults} & {"worker_count", *AUDITED_KNOBS}
        found["faults"], found["caches"] = sorted(first.faults | later), first.caches
        found["subjects"] = {"history": first.change} if "history" in first.faults else {}
        found["unchecked"] = next((v.unchecked for v in verdicts.values() if v.unchecked), "")

    def _judge_stream(self, found: Comparison, loader: Any, delivered: int) -> None:
        """The trials' fingerprints show workers that repeat each other in spite of this."""
        if loader.num_workers and delivered:
            self._splits = self._sharding.splits(loader)
        found["stream"], found["samples"] = True, delivered * bool(loader.num_workers)
        found["is_shown"] = found["any_workers"] = self._splits is not None
        found["knobs"] = [knob for knob in knobs.OFF if knob not in AUDITED_KNOBS]
        found["faults"] = ["unsplit"] if self._splits is False else []

    def compare(
        self, command: Compare, build: Callable[[Config], Any], iterate: Iterate
    ) -> Comparison:
        """Settles what the trials have left open about one configuration."""
        deadline = time.monotonic() + command["seconds"]

        def read(order: Order) -> Delivery:
            if time.monotonic() > deadline:
                raise Inconclusive("the budget had no time left to compare them")
            run = functools.partial(deliver, order, command, build, iterate)
            if self.loop is None:
                result = outcome_of(run)
            else:  # reading a script's loader may move it on, or wait for the other ranks
                with contextlib.closing(Fork(run)) as fork:
                    result = fork.result(deadline - time.monotonic())
            if isinstance(result, Inconclusive):
                raise result
            delivery: Delivery = result
            return delivery

        def run() -> Comparison:
            loader, delivered = build(command["arguments"]), 0
            adapter = loaders.adapter_for(loader)
            is_wrapper = not adapter.fetches_in_pytorch and adapter.is_known and self.loop is None
            with self.starting(loader, command):
                if is_wrapper or (self._is_stream and self._splits is None):
                    delivered = read(Order(command["arguments"], command["seed"], 1)).samples
            is_indexed = self._loader is not None and not self._is_stream
            found = self.end_trial(delivered, deadline)
            if not is_indexed:
                _compare_streams(found, StreamComparison(read, command), command, adapter)
            return found

        result = outcome_of(run)
        self._loader = None
        if isinstance(result, Inconclusive):
            return {**_nothing(), "unchecked": str(result)}
        comparison: Comparison = result
        return comparison

    def close(self) -> None:
        self._validation.close()
        for audit in self._audits.values():
            audit.close()


def _compare_streams(
    found: Comparison, streams: StreamComparison, command: Compare, adapter: Any
) -> None:
    own, tried = command["own"], command["arguments"]
    ways = [functools.partial(streams.of_epochs, own, tried)]
    if not found["stream"]:  # the workers of PyTorch's streams each begin at another shard
        ways.insert(0, functools.partial(streams.of_starts, own, tried, adapter.keeps_order))
    for way in ways:
        try:
            faults, samples = way()
        except Inconclusive as reason:
            found["unchecked"] = "" if found["is_shown"] else found["unchecked"] or str(reason)
            continue
        if faults and own.get("read_threads") != tried.get("read_threads"):
            is_alone = command["workers"] == command["own_workers"]
            faults = {"thread_count"} | (set() if is_alone else faults)
        found["faults"] = sorted({*found["faults"], *faults})
        found["samples"], found["is_shown"], found["unchecked"] = samples, True, ""
        break
    found["stream"] = not adapter.keeps_order
    plain = {name: value for name, value in tried.items() if name.lstrip(".") != "worker_threads"}
    with contextlib.suppress(Inconclusive):
        if plain != tried:
            faults, _ = streams.of_starts(plain, tried, keeps_order=True)
            found["faults" if faults else "knobs"].append("worker_threads")


def _nothing() -> Comparison:
    return Comparison(
        is_shown=False,
        any_workers=False,
        knobs=[],
        samples=0,
        faults=[],
        subjects={},
        stream=False,
        persistent=False,
        epochs_unseen=False,
        caches=False,
        unchecked="",
    )


def notes_in(folder: str, name: str = "") -> Path:
    """Ranks that share a folder each have a file."""
    return Path(folder, f"findings-{name}-{os.environ.get('RANK', '0')}")
