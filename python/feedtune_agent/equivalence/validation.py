"""Validates the probes' own batches, by the conditions under which `run` accepts a worker's."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

from ..apply import attributes, forking, isolation
from ..apply.reach import Reach
from ..apply.snapshot import Snapshot
from ..failsafe import Refused
from ..knobs.fetch_threads import Threaded
from ..patching import wrap
from .forks import Positions
from .readings import Reads, private_snapshot, roots_of

# Validation takes at most this share of a worker's time, and of the study's.
TIME_SHARE = 0.01
FREE_SECONDS = 0.5
_current: Validation | None = None


class Notes:
    """Findings go to a file, since workers make some, and a short script is started again."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, finding: str, subject: str = "") -> None:
        if finding not in self.read():
            with self._path.open("a", errors="replace") as file:
                file.write(f"{finding} {' '.join(subject.split())}\n")

    def read(self) -> dict[str, str]:
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        return {finding: subject for finding, _, subject in (line.partition(" ") for line in lines)}


class Watch:
    """A snapshot of what some objects reach. An idle fork lets it see writes to large blocks."""

    def __init__(self, roots: dict[str, Any], reads: Reads) -> None:
        kinds = ((kind, (kind.__module__, kind.__qualname__)) for kind in _classes() if reads)
        narrowed: attributes.Watched = {kind: reads[key] for kind, key in kinds if key in reads}
        self.reach = Reach(roots, narrowed)
        self.snapshot: Snapshot | None = private_snapshot(self.reach)
        self._link = None
        if self.snapshot is not None and self.snapshot.needs_fork():
            self._link, held = forking.socket_pair()
            with held:
                pid = forking.fork(lambda: isolation.Inherited([held], []).sockets[0].recv(1))
            forking.release(pid)
        self.forked(is_parent=True)

    def forked(self, is_parent: bool) -> None:
        try:
            if self.snapshot is not None:
                self.snapshot.forked(is_parent)
        except Refused:
            self.snapshot = None

    def change(self) -> str:
        return self.snapshot.change() if self.snapshot is not None else ""

    def close(self) -> None:
        if self._link is not None:
            self._link.close()


def _classes() -> Iterator[type]:
    todo, seen = [object], set()
    while todo:
        for kind in type.__subclasses__(todo.pop()):
            if id(kind) not in seen:
                seen.add(id(kind))
                todo.append(kind)
                if kind.__flags__ & attributes.HEAP_TYPE and "__module__" in vars(kind):
                    yield kind


class Validation:
    def __init__(self, notes: Notes) -> None:
        self._notes, self._pid = notes, os.getpid()
        self._watch: Watch | None = None
        self._dataset: Any = None
        self._began, self._spent = time.monotonic(), 0.0
        self._positions = Positions(())
        # The workers add to this. Two at once may lose a batch, which only understates it.
        self._validated = memoryview(mmap.mmap(-1, 8)).cast("q")
        # A file that loading opens in this process would be each worker's own in the real job.
        self._opened_by_loading: set[tuple[int, int]] = set()
        self._open_before: set[tuple[int, int]] | None = None

    def loads_here(self) -> None:
        """Call it before this process loads samples itself."""
        self._open_before = self._open_before or _open_files()

    def change(self) -> str | None:
        """Names what differs from the snapshot, and then drops that. None means unknown."""
        if self._watch is None or self._watch.snapshot is None:
            return None
        if change := self._watch.change():
            self.close()
        return change

    def watch(self, loader: Any, reads: Reads) -> None:
        """Takes a snapshot unless there is one, or they have cost too much."""
        if loader.dataset is not self._dataset:
            self.close()
        began = time.monotonic()
        if self._watch is None and self._spent < FREE_SECONDS + TIME_SHARE * (began - self._began):
            self._watch, self._dataset = Watch(roots_of(loader), reads), loader.dataset
            self._spent += time.monotonic() - began

    def begin_workers(self, validates_state: bool) -> None:
        """Call it before a trial forks its workers."""
        global _current
        self._end_loading_here()
        files = self._watch.reach.files if self._watch else []
        opened = {file.fileno() for file in files if not file.closed and file.readable()}
        inherited = {fd for fd, _ in _open_files() - self._opened_by_loading}
        self._positions = Positions(opened & inherited)
        if validates_state and self._watch is not None:
            _install()
            _current = self

    def end_trial(self) -> int:
        """Returns how many samples have passed."""
        global _current
        self._end_loading_here()
        if self._positions.have_moved():
            self._notes.add("shared_state")
        _current, self._positions = None, Positions(())
        count, self._validated[0] = self._validated[0], 0
        return int(count)

    def _end_loading_here(self) -> None:
        if self._open_before is not None:
            self._opened_by_loading |= _open_files() - self._open_before
            self._open_before = None

    def fetch(self, load: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        global _current
        dataset, watch = fetcher.dataset, self._watch
        dataset = dataset.dataset if type(dataset) is Threaded else dataset
        is_worker = sys.modules["torch.utils.data._utils.worker"]._worker_info is not None
        if watch is None or dataset is not self._dataset or not is_worker or forking.is_fork:
            return load(fetcher, indices)
        if os.getpid() != self._pid:
            self._pid, self._next_check, self._unchecked = os.getpid(), 0.0, 0
            watch.forked(is_parent=False)
            if watch.snapshot is None or watch.change():  # by worker_init_fn, or by the loop
                _current = None
                return load(fetcher, indices)
        batch, began = load(fetcher, indices), time.monotonic()
        self._unchecked += len(indices) if fetcher.auto_collation else 1
        if began >= self._next_check:
            if change := watch.change():
                _current = None
                self._notes.add("changes_state", change)
            else:
                self._validated[0] += self._unchecked
            self._next_check, self._unchecked = began + (time.monotonic() - began) / TIME_SHARE, 0
        return batch

    def close(self) -> None:
        if self._watch is not None:
            self._watch.close()
        self._watch = self._dataset = None


def _open_files() -> set[tuple[int, int]]:
    with contextlib.suppress(OSError):  # another thread may close one meanwhile
        return {(fd, status.st_ino) for fd, status in isolation.open_descriptors().items()}
    return _open_files()


@functools.cache
def _install() -> None:
    def fetch(load: Callable[[Any, Any], Any], fetcher: Any, indices: Any) -> Any:
        return _current.fetch(load, fetcher, indices) if _current else load(fetcher, indices)

    wrap(sys.modules["torch.utils.data._utils.fetch"]._MapDatasetFetcher, "fetch", fetch)
