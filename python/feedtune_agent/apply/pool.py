"""The job's side of a pool of workers, which all start from one snapshot."""

from __future__ import annotations

import itertools
import os
import time
import weakref
from collections import deque
from typing import Any

from ..ahead.link import Ticket
from ..failsafe import Closing, Refused
from . import forking, transport, wire
from .draws import Seeds
from .snapshot import Snapshot
from .supervisor import Command, Supervisor
from .wire import Received
from .worker import Task, Work

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


class Pool(Closing):
    def __init__(self, work: Work, snapshot: Snapshot, is_lazy: bool) -> None:
        """A lazy pool forks at its first `resize`. The snapshot must still be valid then."""
        self.snapshot, self.fingerprint = snapshot, work.fingerprint
        self._numbers = itertools.count()
        # The answers that have come for each task that still matters.
        self._answers: dict[int, deque[Received]] = {}
        self._workers, self._is_idle = 0, False
        self._control, self._controlled = forking.socket_pair()
        self._link, self._workers_end = forking.socket_pair()
        self._supervisor: Supervisor | None = Supervisor(work, snapshot)
        self.owner = os.getpid()
        _pools.add(self)
        if not is_lazy or snapshot.needs_fork():
            self._fork()
        snapshot.forked(is_parent=True)

    def _fork(self) -> None:
        if (supervisor := self._supervisor) is not None:
            with self._controlled as controlled:
                self._pid = forking.fork(lambda: supervisor.serve(controlled, self._workers_end))
            self._supervisor = None

    def _close(self) -> None:
        for link in (self._control, self._controlled, self._link, self._workers_end):
            link.close()
        if self._supervisor is None:
            forking.release(self._pid)

    def has_lapsed(self) -> bool:
        """Whether it was closed, or has ended by itself between two passes."""
        return not self.owner or (self._is_idle and bool(wire.wait([self._control], 0)))

    def resize(self, workers: int) -> None:
        self._fork()
        if (workers, False) != (self._workers, self._is_idle):
            wire.send(self._control, Command(workers), waits=False)
        for _ in range(self._workers - workers):  # whichever worker takes this ends
            wire.send(self._link, None, waits=False)
        self._workers, self._is_idle = workers, False

    def idle(self) -> None:
        """The workers end by themselves unless another pass begins soon."""
        self.discard()
        self._is_idle = True
        if self.owner and self._supervisor is None:
            wire.send(self._control, Command(self._workers, is_idle=True), waits=False)

    def submit(
        self,
        indices: bytes,
        seeds: Seeds,
        ticket: Ticket | None = None,
        profiles: bool = False,
        fresh_with_threads: int = 0,
    ) -> int | None:
        """Returns the task's number, or None if the queue is full."""
        task = Task(next(self._numbers), indices, seeds, ticket, profiles)
        if fresh_with_threads:
            command = Command(self._workers, once=(task, fresh_with_threads))
            is_sent = wire.send(self._control, command, waits=False)
        else:
            is_sent = wire.send(self._link, task, waits=False)
        if is_sent:
            self._answers[task.number] = deque()
        return task.number if is_sent else None

    def discard(self) -> None:
        """Takes back the tasks that no worker has begun, and forgets the others."""
        self._answers.clear()
        if not self.owner:
            return
        endings = 0
        while received := wire.receive(self._workers_end, waits=False):
            endings += received.message is None
        for _ in range(endings):
            wire.send(self._link, None, waits=False)

    def collect(self) -> None:
        while received := wire.receive(self._link, waits=False):
            if received.message.number < 0:
                raise Refused(received.message.failure)
            if received.message.number in self._answers:
                self._answers[received.message.number].append(received)

    def take(self, number: int, seconds: float, is_last: bool = True) -> Received | None:
        """Returns None, and forgets the task, if its answer takes longer."""
        end = time.monotonic() + seconds
        self.collect()
        while not self._answers[number]:
            ready = wire.wait([self._link, self._control], end - time.monotonic())
            if not ready:
                del self._answers[number]
                return None
            self.collect()
            if self._control.fileno() in ready and not self._answers[number]:
                raise Refused("a worker has died")
        return (self._answers.pop(number) if is_last else self._answers[number]).popleft()

    def unpack(self, answer: Received) -> Any:
        return transport.Unpacker(answer.message.packed, answer.blocks, self.snapshot).load()


def close_all() -> None:
    for pool in list(_pools):
        pool.close()
    forking.reap(forking.EXIT_SECONDS)
