"""Loads batches in a guarded fork, and reports all that the job needs to validate each."""

from __future__ import annotations

import functools
import operator
import os
import pickle
import socket
import sys
import threading
import time
from typing import Any, Callable, NamedTuple, NoReturn

from ..ahead import copies
from ..ahead.link import Ticket
from ..cache import libraries, memo, samples
from ..cache.fingerprint import Fingerprint
from ..cache.memo import Tally, Use
from ..failsafe import Refused
from ..knobs import fetch_threads, reuse_memory, worker_threads
from ..measure.sampler import Recording
from ..patching import loaded_class, wrap
from ..protocol import Config
from ..source import is_library
from . import attributes, digests, native, profiling, torch_state, transport, wire
from .draws import INITIAL, Generators, Seeds
from .files import Lookup, Signature
from .guard import Guard
from .isolation import Inherited
from .snapshot import Snapshot

# Checks slow down as a worker touches more of the dataset. It ends once that has cost this much,
# and a fresh fork takes its place.
MOST_SLOWDOWN_SECONDS = 0.25


class Work(NamedTuple):
    """What all workers of a pool do. `load` takes the job's fetcher and a batch's indices."""

    load: Callable[[Any, Any], Any]
    fetcher: Any
    generators: Generators
    knobs: Config
    # PyTorch's sums are rounded differently with another number of threads.
    torch_threads: int
    # A stream's worker does its one task again and again.
    is_stream: bool = False
    cache: Use | None = None
    # With this, whole samples are cached.
    fingerprint: Fingerprint | None = None


class Task(NamedTuple):
    number: int
    indices: bytes
    seeds: Seeds
    ticket: Ticket | None = None
    profiles: bool = False


class Result(NamedTuple):
    number: int
    # It says why the batch must be loaded in the job's own way, or is "".
    failure: str
    packed: bytes = b""
    drawn: frozenset[str] = frozenset()
    files: dict[Lookup, Signature] = {}  # noqa: RUF012
    # The job's descriptors whose position the batch would have moved.
    moved: frozenset[int] = frozenset()
    seconds: float = 0
    # The worker's CPU seconds: all, those of its other threads, and the kernel's.
    cpu: tuple[float, ...] = (0, 0, 0)
    # All of a machine's processes share this clock.
    ready_at: float = 0
    unwatched: frozenset[attributes.Read] = frozenset()
    has_dropped_connection: bool = False
    cache: Tally = Tally()
    ahead: copies.Tally = copies.Tally()
    recording: Recording | None = None


def cpu_times() -> tuple[float, ...]:
    total = time.process_time()
    return total, total - time.thread_time(), os.times().system


def act_as_owner(work: Work, owner: int) -> None:
    """Call it once before the workers are forked. To the dataset, each is the `owner` process."""

    def pid(own: Callable[[], int]) -> int:
        return own() if is_library(sys._getframe(1).f_code.co_filename) else owner

    wrap(os, "getpid", pid)
    if storage := loaded_class("torch", "UntypedStorage"):
        # In the job's own workers, PyTorch would collate into a file in /dev/shm.
        storage._new_shared = staticmethod(lambda size, device="cpu": storage(size, device=device))
    if work.knobs.get("worker_threads"):
        worker_threads.limit(work.knobs["worker_threads"])
    if work.knobs.get("reuse_memory"):
        reuse_memory.enable()


class Worker:
    def __init__(self, work: Work, snapshot: Snapshot, link: socket.socket) -> None:
        self._work, self._snapshot, self._link = work, snapshot, link
        self._number = -1
        self._recordings: list[Recording] = []
        self._source: copies.Copies | None = None
        self._samples: samples.CachedDataset | None = None
        self._unwatched: set[attributes.Read] = set()
        self._fastest_check, self._slowdown = float("inf"), 0.0

    def serve(self, inherited: Inherited, only: Task | None) -> None:
        """Takes tasks from the link until it gets None, or does the `only` one."""
        work, modes = self._work, torch_state.modes()
        inherited.separate()
        self._unwatched = attributes.report_reads(self._snapshot.reach.narrowed)
        self._snapshot.forked(is_parent=False)
        self._guard = Guard(inherited, self._fail)
        # One batch alone is loaded for an audit, which must not take a race for fresh entropy.
        if work.knobs.get("fetch_threads", 1) > 1 and work.fetcher.auto_collation and not only:
            threads = work.knobs["fetch_threads"]
            work.fetcher.dataset = fetch_threads.Threaded(work.fetcher.dataset, threads)
        elif work.fingerprint is not None and not only:
            self._samples = samples.CachedDataset(
                work.fetcher.dataset, work.fingerprint, self._guard
            )
            work.fetcher.dataset = self._samples

        def run() -> NoReturn:
            try:
                torch_state.set_threads(work.torch_threads)
                with torch_state.in_modes(modes):
                    while task := only or self._next_task():
                        self._do(task)
                        if only and not work.is_stream:
                            break
                os._exit(0)
            finally:
                os._exit(1)

        if work.torch_threads > 1:  # the OpenMP pool of this thread was left behind in the job
            threading.Thread(target=run).start()
            threading.Event().wait()
        run()

    def _next_task(self) -> Task | None:
        received = wire.receive(self._link) if self._slowdown < MOST_SLOWDOWN_SECONDS else None
        return received and received.message

    def _fail(self, reason: str) -> NoReturn:
        """The worker ends, since it may be left in any state."""
        wire.send(self._link, Result(self._number, reason, unwatched=frozenset(self._unwatched)))
        os._exit(0)

    def _do(self, task: Task) -> None:
        self._number, began, cpu = task.number, time.perf_counter(), cpu_times()
        tally = Tally(is_unrepeatable=self._work.cache is not None and self._samples is None)
        scope = memo.scope_of(self._work.cache, tally)
        ahead = copies.Tally()
        self._source = task.ticket and copies.Copies(task.ticket, ahead, self._guard.note_copy)
        try:
            batch, drawn = self._load(task, scope)
            packer = transport.Packer(self._snapshot)
            packed = self._pack(packer, batch)
            read, moved = self._guard.finish_batch()
        except Refused as reason:
            self._fail(str(reason))
        except BaseException as error:
            self._fail(f"loading raises {type(error).__name__} in a worker")
        if self._unwatched:
            self._fail("loading keeps reading other attributes")
        if self._samples is not None and scope is not None:
            self._samples.finish_batch(scope, has_drawn=bool(drawn))
        now, spent = time.perf_counter(), tuple(map(operator.sub, cpu_times(), cpu))
        result = Result(task.number, "", packed, drawn, read, moved, now - began, spent, now)
        result = result._replace(
            has_dropped_connection=self._guard.has_dropped_connection, cache=tally, ahead=ahead
        )
        if self._recordings:
            result, self._recordings = result._replace(recording=self._recordings[-1]), []
        if not wire.send(self._link, result, packer.blocks):
            self._fail("too many batches are in flight")

    def _load(self, task: Task, scope: memo.Scope | None) -> tuple[Any, frozenset[str]]:
        work, modules = self._work, len(sys.modules)
        indices = transport.unpack_indices(task.indices)
        generators = {name: work.generators[name] for name in task.seeds.keys() & work.generators}
        if "torch" in generators:
            generators["torch"].source.manual_seed(task.seeds[INITIAL])
        for name, generator in generators.items():
            generator.seed(task.seeds[name])
        marks = {name: generator.mark() for name, generator in generators.items()}
        load = (
            profiling.profiled(work.load, self._recordings.append) if task.profiles else work.load
        )
        load = copies.with_copies(load, self._source) if self._source else load
        batch = libraries.within(scope, load, work.fetcher, indices)
        drawn = frozenset(name for name, mark in marks.items() if generators[name].mark() != mark)
        is_threaded = type(work.fetcher.dataset) is fetch_threads.Threaded
        if is_threaded and (drawn or self._guard.sought):  # these depend on the samples' order
            work.fetcher.dataset = work.fetcher.dataset.dataset
            return self._load(task, scope)
        if len(sys.modules) != modules:
            raise Refused(f"loading imports {next(reversed(sys.modules))}")
        if transport.pack_indices(indices) != task.indices:
            raise Refused("loading changes the objects that the sampler gives")
        began = time.thread_time()
        if change := self._snapshot.change():
            raise Refused(f"loading changes {change}")
        seconds = time.thread_time() - began
        self._fastest_check = min(self._fastest_check, seconds)
        self._slowdown += max(0, seconds - 2 * self._fastest_check)
        return batch, drawn

    def _pack(self, packer: transport.Packer, batch: Any) -> bytes:
        try:
            packed = packer.pack(batch)
        except (TypeError, AttributeError, pickle.PicklingError):
            raise Refused("a batch cannot be pickled") from None
        if not packer.is_plain:
            blocks = [native.view(*span) for span in packer.blocks]
            arrived = transport.Unpacker(packed, blocks, self._snapshot).load()
            summary = functools.partial(digests.digests_of, shared=self._snapshot.reach.objects)
            for field in digests.differences(summary(batch), summary(arrived))[:1]:
                raise Refused(f"pickling changes {field}")
        return packed
