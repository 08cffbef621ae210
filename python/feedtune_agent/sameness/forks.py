"""Runs experiments in copies of this process, so that they neither change it nor can hang it."""

from __future__ import annotations

import contextlib
import faulthandler
import fcntl
import gc
import os
import pickle
import select
import signal
import stat
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any, Callable, NoReturn, TypeVar

from ..measure.stacks import STACK_SIGNAL

Result = TypeVar("Result")
OUT_OF_TIME = "the loader was too slow, or stood still, for a tenth of the budget"
# Workers get at most this share of the time left to end, since they may hang.
ENDING_SHARE = 0.25
_is_copy = False


class Inconclusive(Exception):
    """Says why an experiment gave no result."""


class Raised(Inconclusive):
    """The experiment ended with an exception."""


class Offsets:
    """The positions of the open files, which a process shares with its forks."""

    def __init__(self) -> None:
        self._positions: dict[int, int] = {}
        self._sizes: dict[int, int] = {}
        for fd in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):
                flags = fcntl.fcntl(fd, fcntl.F_GETFL)
                is_read = flags & os.O_ACCMODE != os.O_WRONLY and not flags & os.O_APPEND
                if fd > 2 and is_read and stat.S_ISREG(os.fstat(fd).st_mode):
                    self._positions[fd] = os.lseek(fd, 0, os.SEEK_CUR)
                    self._sizes[fd] = os.fstat(fd).st_size

    def moved(self) -> list[int]:
        """Returns the descriptors that have moved since, other than by writing."""
        now = Offsets()
        return [
            fd
            for fd, position in now._positions.items()
            if now._sizes[fd] == self._sizes.get(fd) and position != self._positions[fd]
        ]

    def restore(self) -> None:
        for fd, position in self._positions.items():
            with contextlib.suppress(OSError):
                os.lseek(fd, position, os.SEEK_SET)


@contextlib.contextmanager
def keeping_offsets() -> Iterator[None]:
    offsets = Offsets()
    try:
        yield
    finally:
        offsets.restore()


def is_copy() -> bool:
    return _is_copy


def become_copy() -> None:
    global _is_copy
    _is_copy = True
    gc.freeze()  # collecting the parent's garbage would end its workers and remove its files
    faulthandler.unregister(STACK_SIGNAL)
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.set_num_threads(1)  # its pool of threads was not copied


def end_workers(error: BaseException, deadline: float) -> None:
    """Drops the iterator that `error` came from, whose other workers would go on reading.

    They would move the files under the next experiment. Killing them could leave a lock held.
    """
    ending = threading.Thread(
        target=traceback.clear_frames, args=[error.__traceback__], daemon=True
    )
    ending.start()
    ending.join(ENDING_SHARE * (deadline - time.monotonic()))


def _answer(function: Callable[[], Any], pipe: int) -> None:
    try:
        result = function()
    except Inconclusive as reason:
        result = reason
    except BaseException as error:
        last_line = (str(error).strip().splitlines() or [""])[-1]
        result = Raised(f"reading raised {type(error).__name__}: {last_line}")
    with open(pipe, "wb", closefd=False) as file:
        pickle.dump(result, file)


def _await_answer(pipe: int, deadline: float) -> Any:
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    if not poll.poll(max(0, 1000 * (deadline - time.monotonic()))):
        raise Inconclusive(OUT_OF_TIME)
    try:
        with open(pipe, "rb", closefd=False) as file:
            result = pickle.load(file)
    except (EOFError, pickle.UnpicklingError):
        raise Inconclusive("the copy of the process that read the loader crashed") from None
    if isinstance(result, Inconclusive):
        raise result
    return result


def in_fork(function: Callable[[], Result], deadline: float, own_group: bool = False) -> Result:
    """Returns what `function` does in a fork. With `own_group`, its children end with it."""
    answers, answering = os.pipe()
    with keeping_offsets():
        pid = os.fork()
        if pid == 0:
            try:
                if own_group:
                    os.setpgid(0, 0)
                become_copy()
                _answer(function, answering)
            finally:
                os._exit(0)
        os.close(answering)
        try:
            result: Result = _await_answer(answers, deadline)
            return result
        finally:
            os.close(answers)
            _end(pid)


def _end(pid: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
    with contextlib.suppress(OSError):  # the job may collect its children itself
        os.waitpid(pid, 0)


class Snapshot:
    """This process as it is now, kept to run `experiment` later.

    A dataset that has been read in the main process is no longer the one that a real job's
    workers get: it may have opened its files, filled its cache or changed its samples.
    """

    def __init__(self, experiment: Callable[[Any, float], Any]) -> None:
        requests, self._requesting = os.pipe()
        self._answers, answering = os.pipe()
        offsets = Offsets()
        self._pid = os.fork()
        if self._pid == 0:
            os.close(self._requesting)
            self._serve(experiment, offsets, requests, answering)
        os.close(requests)
        os.close(answering)

    @staticmethod
    def _serve(
        experiment: Callable[[Any, float], Any], offsets: Offsets, requests: int, answering: int
    ) -> NoReturn:
        def run(request: Any, deadline: float) -> Any:
            offsets.restore()
            return in_fork(lambda: experiment(request, deadline), deadline, own_group=True)

        try:
            become_copy()
            with open(requests, "rb") as file:
                while True:
                    arguments = pickle.load(file)
                    _answer(lambda: run(*arguments), answering)  # noqa: B023
        finally:
            os._exit(0)

    def run(self, request: Any, deadline: float) -> Any:
        with keeping_offsets():
            try:
                os.write(self._requesting, pickle.dumps((request, deadline)))
            except OSError:
                raise Inconclusive("the copy of the process that was kept for it ended") from None
            return _await_answer(self._answers, deadline + 30)  # it keeps the deadline itself

    def close(self) -> None:
        _end(self._pid)
        os.close(self._requesting)
        os.close(self._answers)
