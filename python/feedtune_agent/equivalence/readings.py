"""Loads chosen samples as the job's main process or one of PyTorch's workers would."""

from __future__ import annotations

import contextlib
import copy
import itertools
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from .. import loaders
from ..apply import attributes, digests, draws, syscalls
from ..apply.reach import Reach
from ..apply.snapshot import Snapshot
from ..failsafe import Refused
from ..knobs import worker_threads
from ..loaders.data import length_of
from ..patching import loaded_class
from ..source import module_of

MOST_SAMPLES = 64
# Each field's digest in each sample.
Fields = dict[str, list[bytes]]
# The module and the name of a class, and the attributes of its objects that loading reads.
Reads = dict[tuple[str, str], set[str]]


class Way(NamedTuple):
    """Worker `number` of `workers` in some epoch or, with 0 workers, the main process."""

    workers: int
    number: int = 0
    epoch: int = 0
    worker_threads: int = 0


@dataclass
class Reading:
    passes: list[Fields] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    # Each generator's state before the first pass, and after each.
    states: list[dict[str, bytes]] = field(default_factory=list)
    # The global generators that loading draws from, and those that it seeds.
    drawn: set[str] = field(default_factory=set)
    reseeded: set[str] = field(default_factory=set)
    # It names a state that loading has changed, or is "".
    change: str = ""
    asks_for_worker: bool = False
    reads: Reads = field(default_factory=dict)


def roots_of(loader: Any) -> dict[str, Any]:
    return {"the dataset": loader.dataset, "collate_fn": loader.collate_fn}


def private_snapshot(reach: Reach) -> Snapshot | None:
    """Returns None where a change of state cannot be seen."""
    with contextlib.suppress(Refused):
        return Snapshot(reach, is_private=True) if syscalls.IS_KNOWN else None
    return None


def choose_indices(loader: Any) -> list[Any]:
    """The sampler's first, in turn with some from all over the data, which may have other parts."""
    batches = itertools.islice(loader._index_sampler, length_of(loader))
    singles = itertools.chain.from_iterable(batches) if loader._auto_collation else batches
    first, length = list(itertools.islice(singles, 2 * MOST_SAMPLES)), length_of(loader.dataset)
    if not length or any(type(index) is not int or index >= length for index in first):
        return first
    golden = ((length - 1 - int(n * 0.618034 * length)) % length for n in itertools.count())
    return list(dict.fromkeys(itertools.chain.from_iterable(zip(first, golden))))


class Reader:
    """Make it in a fork of the job, and then call `begin` in a further fork for each reading."""

    def __init__(self, loader: Any, forks_workers: bool) -> None:
        self.loader = copy.copy(loader)
        if not forks_workers:  # a dataset may drop its handles when it is pickled
            vars(self.loader)["dataset"] = copy.copy(loader.dataset)
        self.reach = Reach(roots_of(self.loader))
        self._snapshot = private_snapshot(self.reach)
        self.globals = draws.global_generators()
        self._generators = {**_private_generators(self.reach), **self.globals}
        self.reading = Reading()

    def begin(self, way: Way) -> None:
        torch, seed = sys.modules["torch"], 1_000_003 * (1 + way.epoch) + way.number
        loaders.reseed(seed)
        if way.workers:
            module: Any = sys.modules["torch.utils.data._utils.worker"]
            module._worker_info = module.WorkerInfo(
                id=way.number, num_workers=way.workers, seed=seed, dataset=self.loader.dataset
            )
            storage = torch.UntypedStorage  # a worker would collate into a file in /dev/shm
            storage._new_shared = staticmethod(lambda size, device="cpu": storage(size))
            if self.loader.worker_init_fn is not None:
                self.loader.worker_init_fn(way.number)
        if way.worker_threads:
            worker_threads.limit(way.worker_threads)
        self._kinds = {id(k): k for k in self.reach.narrowable if attributes.can_report(k)}
        self._reads = attributes.report_reads({kind: set() for kind in self._kinds.values()})
        try:
            if self._snapshot is not None:
                self._snapshot.forked(is_parent=False)
        except Refused:
            self._snapshot = None
        self._note_states()

    def read(self, indices: Sequence[Any] | Iterator[Any]) -> Reading:
        """Makes one pass. The sample at each place is loaded under the same seeds in every pass."""
        reading, began = self.reading, time.perf_counter()
        found = []
        for place, index in enumerate(indices):
            with contextlib.nullcontext() if place or reading.passes else self._noting_asks():
                found.append(self.load(index, place))
            if self._snapshot is not None and not (reading.change or reading.passes):
                reading.change = self._snapshot.change()
        reading.passes.append(fields_of(found))
        reading.seconds.append(time.perf_counter() - began)
        self._note_states()
        reading.reads = {(k.__module__, k.__qualname__): set() for k in self._kinds.values()}
        for kind, name in ((self._kinds[key], name) for key, name in list(self._reads)):
            reading.reads[kind.__module__, kind.__qualname__].add(name)
        return reading

    def load(self, index: Any, seed: int) -> digests.Digests:
        for generator in self.globals.values():
            generator.seed(seed)
        marks = {name: generator.mark() for name, generator in self.globals.items()}
        found = self.digests_of(self.fetch(index))
        self.reading.drawn |= {name for name, g in self.globals.items() if g.mark() != marks[name]}
        return found

    def fetch(self, index: Any) -> Any:
        fetchers, is_batched = sys.modules["torch.utils.data._utils.fetch"], self._is_batched()
        fetcher = fetchers._MapDatasetFetcher(self.loader.dataset, is_batched, lambda x: x, False)
        return fetcher.fetch([index] if is_batched else index)

    def _is_batched(self) -> bool:
        return bool(self.loader._auto_collation)

    def digests_of(self, samples: Any) -> digests.Digests:
        found = {f"raw {name}": digest for name, digest in digests.digests_of(samples).items()}
        with contextlib.suppress(Exception):  # mixup, for one, refuses a batch of one sample
            found.update(digests.digests_of(self.loader.collate_fn(samples)))
        return found

    def note_reseeding(self, index: Any, place: int) -> None:
        """Call it right after a pass that has ended with this index."""
        before = self.reading.states[-1]
        if self.reading.drawn:
            self.load(index, place + MOST_SAMPLES)
            same = (name for name, g in self.globals.items() if g.key() == before[name])
            self.reading.reseeded = set(same)

    def _note_states(self) -> None:
        self.reading.states.append({name: g.key() for name, g in self._generators.items()})

    @contextlib.contextmanager
    def _noting_asks(self) -> Iterator[None]:
        def watch(frame: FrameType, event: str, _: Any) -> None:
            if event == "call" and frame.f_code.co_name == "get_worker_info":
                while frame.f_back and module_of(frame.f_back).startswith("feedtune_agent."):
                    frame = frame.f_back
                asker = module_of(frame.f_back or frame)
                self.reading.asks_for_worker |= not asker.startswith("torch.")

        sys.setprofile(watch)
        try:
            yield
        finally:
            sys.setprofile(None)


def fields_of(samples: list[digests.Digests]) -> Fields:
    names = dict.fromkeys(itertools.chain.from_iterable(samples))
    return {name: [sample.get(name, b"") for sample in samples] for name in names}


def _private_generators(reach: Reach) -> draws.Generators:
    of_torch = loaded_class("torch", "Generator")
    shared = set(map(id, draws.sources_of(draws.global_generators().values())))
    examples = {type(value): value for value in reach.objects.values()}
    kinds = {k for k, v in examples.items() if issubclass(k, of_torch) or draws.generator_of(v)}
    found = (v for v in reach.objects.values() if type(v) in kinds and id(v) not in shared)
    return {str(id(v)): draws.generator_of(v) or draws.TorchGenerator(v) for v in found}
