"""Makes the copies of this process in which the probes run. Each sees every notebook cell."""

from __future__ import annotations

import contextlib
import gc
import json
import multiprocessing
import os
import signal
import socket
import sys
import threading
from multiprocessing.connection import Connection
from typing import IO, Any, Callable, cast

from feedtune_agent.channel import Channel
from feedtune_agent.knobs.pack_tensors import Packed
from feedtune_agent.protocol import Load

from ._descriptors import Descriptors
from ._entering import Entry, enter

Step = Callable[[Any], object]
MakeFactory = Callable[["Step | None"], Callable[..., Any]]


def uses_cuda() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_initialized())


def _send(link: Connection, batch: Any) -> None:
    sharing = sys.modules.get("torch.multiprocessing")
    if sharing is None:
        link.send(batch)
        return
    # The caller cannot see the names in a protected fork's /dev/shm.
    strategy = sharing.get_sharing_strategy()
    sharing.set_sharing_strategy("file_descriptor")
    try:
        link.send(Packed(batch))
    finally:
        sharing.set_sharing_strategy(strategy)


class Forker:
    """Answers `child.Fork` of the binary. The step runs here, since a fork cannot use the GPU."""

    def __init__(
        self, link: socket.socket, factory: MakeFactory, step: Step | None, lifeline: IO[bytes]
    ) -> None:
        self._link, self._factory, self._step, self._lifeline = link, factory, step, lifeline
        self._batches: Connection | None = None
        self._parents: list[threading.Thread] = []
        self._running: set[int] = set()

    def sources(self) -> list[Any]:
        return [self._link, self._batches] if self._step and self._batches else [self._link]

    def answer(self, source: Any) -> None:
        if source is self._link:
            self._fork()
        elif self._batches is not None and source is self._batches:
            self._take_step(self._batches)

    def withhold_step(self) -> None:
        """The fork then waits until it is ended, so that no trial fails for it."""
        self._step = None

    def _drop_step(self) -> None:
        if self._batches is not None:
            self._batches.close()
        self._batches = None

    def close(self) -> None:
        """The binary has ended the forks, unless it was killed."""
        self._drop_step()
        for pid in list(self._running):
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        for parent in self._parents:
            parent.join()

    def _take_step(self, batches: Connection) -> None:
        try:
            batch = batches.recv()
        except (EOFError, OSError, RuntimeError):  # the fork has been ended
            self._drop_step()
            return
        assert self._step is not None
        self._step(batch)
        if uses_cuda():
            sys.modules["torch"].cuda.synchronize()
        with contextlib.suppress(OSError):
            batches.send_bytes(b"")

    def _fork(self) -> None:
        message, pipes, _, _ = socket.recv_fds(self._link, 1 << 17, 8)
        entry = json.loads(message)
        self._drop_step()
        self._batches, stepping = multiprocessing.Pipe()
        # An OpenMP pool belongs to the thread that used it, and hangs in a fork of that thread.
        self._parents.append(threading.Thread(target=self._parent, args=(entry, pipes, stepping)))
        self._parents[-1].start()

    def _parent(self, entry: Entry, pipes: list[int], stepping: Connection) -> None:
        descriptors = Descriptors()
        arguments = entry, pipes, stepping, descriptors
        fork = multiprocessing.get_context("fork").Process(target=self._serve, args=arguments)
        try:
            descriptors.note()
            fork.start()
        finally:
            stepping.close()
            for pipe in pipes:
                os.close(pipe)
            if fork.pid:
                with contextlib.suppress(OSError):
                    os.setpgid(fork.pid, fork.pid)
                self._running.add(fork.pid)
            self._tell(fork.pid or 0)
        fork.join()
        self._running.clear()
        self._tell(fork.exitcode or 0)

    def _tell(self, number: int) -> None:
        with contextlib.suppress(OSError):
            self._link.sendall(b"%d\n" % number)

    def _serve(
        self, entry: Entry, pipes: list[int], stepping: Connection, descriptors: Descriptors
    ) -> None:
        from feedtune_agent.factory.serve import FactoryRunner

        output, commands, events, *steps = pipes
        os.setpgid(0, 0)
        gc.freeze()  # collecting the caller's garbage would end its workers and remove its files
        self._lifeline.close()
        descriptors.separate(keep=stepping.fileno())
        signal.set_wakeup_fd(-1)
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        sys.stdout = sys.stderr = open(output, "w", 1, "utf-8", "replace")  # noqa: SIM115
        os.environ["_FEEDTUNE_SCRATCH"] = entry["scratch"]
        enter(entry, steps)

        def step(batch: Any) -> None:
            _send(stepping, batch)
            stepping.recv_bytes()

        channel = Channel(commands, events)
        factory = self._factory(step if self._step else None)
        FactoryRunner(channel, entry["scratch"]).serve(cast(Load, channel.receive()), factory)
