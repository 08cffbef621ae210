"""Learns which files the coming samples need, by loading each in a fork until it opens them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import pickle
import socket
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, NoReturn

from ..apply import draws, forecast, forking, wire
from ..cache import keys
from ..cache.memo import attempt
from ..cache.store import Handle, store_of
from ..failsafe import Closing
from ..patching import loaded_class, swapped
from . import readers, timing
from .link import Findings, Ticket, link_to
from .opening import Source, from_source
from .timing import Abandoned

# A sample of several files waits for each but its last, so this many run side by side.
MOST_THREADS = 64
# A dataset that catches everything and tries again is let through after this many of them.
MOST_ABANDONS = 3


class Runahead(Closing):
    """The job's side of that fork, for one pass."""

    def __init__(self, samples: Samples, findings: Findings | None) -> None:
        """Without findings, the fork first times a few samples."""
        self._link, theirs = forking.socket_pair()
        states = draws.global_states()
        readers.install()
        with theirs:
            self._pid = forking.fork(lambda: _serve(theirs, states, samples, findings))
        self.owner = os.getpid()

    def _close(self) -> None:
        self._link.close()
        forking.end(self._pid)

    def news(self, seconds: float) -> Findings | str | None:
        """Returns the findings, or why it has ended. That is "" unless the files are slow."""
        try:
            received = wire.wait([self._link], seconds) and wire.receive(self._link, waits=False)
        except EOFError:
            return ""
        return received.message if received else None

    def go_on(self, ticket: Ticket, cache: Handle) -> None:
        wire.send(self._link, (ticket, cache), waits=False)


class Samples:
    """The rest of a pass, as the fork's copy of the sampler gives it."""

    def __init__(self, name: str, dataset: Any, is_batched: bool, first: int) -> None:
        self.name, self.dataset, self._is_batched, self.first = name, dataset, is_batched, first
        # The batches from `first` on that the job has asked for, and the iterator of the others.
        self.asked: list[Any] = []
        self.sampler: Callable[[], Any] = bool

    def batches(self) -> Iterator[list[Any]]:
        return map(self._listed, itertools.chain(self.asked, self._predicted()))

    def _predicted(self) -> Iterator[Any]:
        with contextlib.suppress(StopIteration):
            while True:
                yield self.sampler()

    def _listed(self, batch: Any) -> list[Any]:
        return list(batch) if self._is_batched else [batch]

    def for_timing(self) -> Iterable[Callable[[], Any]]:
        """The workers may be reading the earliest ones, which would then seem fast."""
        if isinstance(self.dataset, loaded_class("torch.utils.data", "IterableDataset")):
            return [lambda: next(iter(self.dataset))]
        self.asked += itertools.islice(self._predicted(), 1 + timing.CONFIRMING_SAMPLES)
        indices = itertools.chain.from_iterable(map(self._listed, reversed(self.asked)))
        return (functools.partial(self.dataset.__getitem__, index) for index in indices)


def _serve(link: socket.socket, states: Any, samples: Samples, findings: Findings | None) -> None:
    is_slow = [findings is not None]

    def fail(reason: str) -> NoReturn:
        wire.send(link, reason if any(is_slow) else "")
        os._exit(0)

    forking.end_with_parent()
    (link,) = forecast.isolate([link], states, fail, is_discarded=True)
    if findings is None:
        findings = timing.learn(samples.for_timing(), lambda: is_slow.append(True))
        if findings is None or not wire.send(link, findings):
            return
    ticket, cache = wire.receive(link).message  # type: ignore[union-attr]
    with swapped(readers.FUNCTIONS):
        Predictor(samples, ticket, findings.files, cache).run()


class _Announcer(Source):
    """It serves one sample."""

    def __init__(self, ticket: Ticket, position: int, most: float) -> None:
        self.paths: list[bytes] = []
        self._ticket, self._position, self._most = ticket, position, most

    def open(self, path: bytes) -> int | None:
        self.paths.append(path)
        beyond = len(self.paths) - self._most
        if 0 <= beyond < MOST_ABANDONS:
            raise Abandoned
        link = link_to(self._ticket.address)
        link.want(self._ticket.pass_id, self._position, [path])
        copy = link.open(self._ticket.pass_id, path, 0)
        return copy and copy.fd


class Predictor:
    def __init__(self, samples: Samples, ticket: Ticket, files: int, cache: Handle) -> None:
        self._samples, self._ticket, self._files = samples, ticket, files
        self._store, self._link = store_of(cache), link_to(ticket.address)
        self._free = threading.BoundedSemaphore(min(MOST_THREADS, ticket.most_depth))

    def run(self) -> None:
        with ThreadPoolExecutor(MOST_THREADS) as threads:
            for position, indices in enumerate(self._samples.batches(), self._samples.first):
                delivered, surprises = self._link.await_window(self._ticket.pass_id, position)
                paths = []
                for place, index in enumerate(indices if position >= delivered else ()):
                    # After a surprise, a whole sample shows whether they have more files now.
                    is_whole = bool(surprises) and not place
                    if self._files == 1 and not is_whole:
                        paths += self._paths_of(index, position, 1)
                    elif not surprises and (known := attempt(self._remembered, index)):
                        paths += known
                    else:
                        self._free.acquire()
                        threads.submit(self._follow, index, position, is_whole)
                self._link.want(self._ticket.pass_id, position, paths)

    def _paths_of(self, index: Any, position: int, most: float) -> list[bytes]:
        announcer = _Announcer(self._ticket, position, most)
        with from_source(announcer), contextlib.suppress(Exception, Abandoned):
            self._samples.dataset[index]
        return announcer.paths if math.isinf(most) else announcer.paths[: int(most)]

    def _follow(self, index: Any, position: int, is_whole: bool) -> None:
        """The files before a sample's last are decoded for it, so later passes remember them."""
        try:
            paths = self._paths_of(index, position, math.inf if is_whole else self._files)
            link_to(self._ticket.address).want(self._ticket.pass_id, position, paths[-1:])
            self._files = max(self._files, len(paths))
            if len(paths) > 1:
                attempt(lambda: self._store.put(self._key_of(index), [pickle.dumps(paths)]))
        finally:
            self._free.release()

    def _key_of(self, index: Any) -> bytes:
        return keys.key_of("the files of", self._samples.name, index)

    def _remembered(self, index: Any) -> list[bytes]:
        parts = self._store.get(self._key_of(index))
        return list(pickle.loads(parts[0])) if parts else []
