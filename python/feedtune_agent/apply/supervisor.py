"""The one fork that a pool takes of the job. It forks the workers, and replaces those that end.

It loads nothing itself, so each worker starts from the snapshot, and the job waits for no fork but
this one.
"""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import sys
from typing import NamedTuple

from ..failsafe import Refused
from . import forking, isolation, native, wire, worker
from .native import libc
from .snapshot import Snapshot
from .worker import Task, Work, Worker

# Between passes, the workers wait this long for the next.
LINGER_SECONDS = 10


class Command(NamedTuple):
    workers: int
    is_idle: bool = False
    # A fresh worker loads this with that many of PyTorch's threads, and ends.
    once: tuple[Task, int] | None = None


class Supervisor:
    def __init__(self, work: Work, snapshot: Snapshot) -> None:
        self._work, self._snapshot = work, snapshot
        self._workers: set[int] = set()
        self._others: set[int] = set()

    def serve(self, control: socket.socket, link: socket.socket) -> None:
        """It ends with `control`, or once a worker has died without a word."""
        self._inherited = isolation.Inherited([control, link], self._snapshot.reach.files)
        control, self._link = self._inherited.sockets
        try:
            isolation.prepare_process()
            isolation.freeze_shared_memory(self._snapshot.shared)
            worker.act_as_owner(self._work, os.getppid())
            self._supervise(control)
        finally:
            for pid in self._workers | self._others:
                os.kill(pid, signal.SIGKILL)
            for pid in self._workers | self._others:
                os.waitpid(pid, 0)

    def _supervise(self, control: socket.socket) -> None:
        action = ctypes.create_string_buffer(256)  # all zeros: the job may ignore this signal
        native.checked(libc.sigaction(signal.SIGCHLD, action, None))
        only_exits = (1 << signal.SIGCHLD - 1).to_bytes(128, sys.byteorder)
        exits = native.checked(libc.signalfd(-1, only_exits, 0))
        command = Command(0)
        while True:
            is_short = len(self._workers) < command.workers
            seconds = 0 if is_short else LINGER_SECONDS if command.is_idle else None
            ready = wire.wait([control, exits], seconds)
            if exits in ready:
                os.read(exits, 4096)
                if not self._collect():
                    return
            elif ready:
                command = wire.receive(control).message  # type: ignore[union-attr]
                if command.once:
                    task, threads = command.once
                    self._others.add(self._fork(self._work._replace(torch_threads=threads), task))
            elif is_short:
                self._workers.add(self._fork(self._work, None))
            else:
                return

    def _collect(self) -> bool:
        """Returns False if a worker has died, whose task nobody would answer."""
        while self._workers or self._others:
            pid, status = os.waitpid(-1, os.WNOHANG)
            self._workers.discard(pid)
            self._others.discard(pid)
            if not pid or status:
                return not status
        return True

    def _fork(self, work: Work, only: Task | None) -> int:
        def serve() -> None:
            forking.end_with_parent()
            try:
                Worker(work, self._snapshot, self._link).serve(self._inherited, only)
            except Refused as reason:
                wire.send(self._link, worker.Result(-1, str(reason)))
                raise

        return forking.fork(serve)
