"""Runs a function in a fork that shares no file position and no connection with the job."""

from __future__ import annotations

import contextlib
import faulthandler
import fcntl
import gc
import multiprocessing.util
import os
import pickle
import select
import signal
import socket
import stat
import sys
import threading
from collections.abc import Iterable
from typing import Any, Callable, Generic, TypeVar

from ..apply import forking, isolation
from ..apply.native import libc
from ..measure.stacks import STACK_SIGNAL

Result = TypeVar("Result")
OUT_OF_TIME = "the budget ended before the loader had delivered the samples to compare"


class Inconclusive(Exception):
    """Says why a reading gave no result."""


class Raised(Inconclusive):
    """The reading ended with an exception."""


class SharesHandle(Inconclusive):
    """The reading used a file position or a connection that forked workers would share."""


class Positions:
    """Where some open files stand."""

    def __init__(self, descriptors: Iterable[int]) -> None:
        self._places = {fd: _place_of(fd) for fd in descriptors}

    def have_moved(self) -> bool:
        """A file that has grown is a log, whose position does not decide a sample."""
        pairs = ((then, _place_of(fd)) for fd, then in self._places.items())
        return any(a and b and a[0] != b[0] and a[1:] == b[1:] for a, b in pairs)


def _place_of(fd: int) -> tuple[int, ...]:
    try:
        status = os.fstat(fd)
        return os.lseek(fd, 0, os.SEEK_CUR), status.st_ino, status.st_size
    except OSError:
        return ()


class Isolation:
    def __init__(self, keep: int, is_watched: bool) -> None:
        """If `is_watched`, connections seem alive, so that a pool of them uses one."""
        found = {fd: s for fd, s in isolation.open_descriptors().items() if fd > 2 and fd != keep}
        self._trap, self._peer = socket.socketpair()
        self._has_replied = False
        for fd, status in found.items():
            if stat.S_ISSOCK(status.st_mode) or stat.S_ISFIFO(status.st_mode):
                os.dup2(self._trap.fileno(), fd)
        files = [fd for fd, s in found.items() if stat.S_ISREG(s.st_mode) and _reopen(fd, s)]
        for fd in files if is_watched else ():
            _displace(fd)
        self._positions = Positions(files)
        if not is_watched:
            self._peer.shutdown(socket.SHUT_WR)
        threading.Thread(target=self._reply, args=[is_watched], daemon=True).start()

    def _reply(self, is_watched: bool) -> None:
        """Workers can share a connection that they only write to, such as a log's."""
        while self._peer.recv(1 << 16):
            if is_watched and not self._has_replied:
                self._has_replied = True
                self._peer.send(b"\0")
                self._peer.shutdown(socket.SHUT_WR)

    def was_used(self) -> bool:
        has_read = self._has_replied and not self._trap.recv(1, socket.MSG_PEEK)
        return has_read or self._positions.have_moved()


def _reopen(fd: int, status: os.stat_result) -> bool:
    flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    if flags not in (os.O_RDONLY, os.O_RDWR):
        return False
    position = os.lseek(fd, 0, os.SEEK_CUR)
    path = b"/proc/self/fd/%d" % fd
    if sys.platform == "darwin":
        path = fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")
    is_log = flags == os.O_RDWR and position == status.st_size
    own = libc.open(path, flags | os.O_APPEND * is_log)
    if own == -1:
        return False
    os.dup2(own, fd)
    os.close(own)
    os.lseek(fd, position, os.SEEK_SET)
    return True


def _displace(fd: int) -> None:
    """A reader that seeks and then reads to the end would leave the position where it was."""
    if fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        os.lseek(fd, -1 if os.lseek(fd, 0, os.SEEK_CUR) else 1, os.SEEK_CUR)


class Fork(Generic[Result]):
    """It runs while its parent goes on. With `is_watched`, it may end with SharesHandle."""

    def __init__(self, function: Callable[[], Result], is_watched: bool = False) -> None:
        self._answers, answering = os.pipe()
        is_nested = forking.is_fork

        def serve() -> None:
            if is_nested and sys.platform == "linux":
                forking.end_with_parent()
            isolated = _prepare(answering, is_watched)
            outcome = outcome_of(function)
            if is_watched and isolated.was_used():
                outcome = SharesHandle("it uses a file or a connection that workers would share")
            with open(answering, "wb") as file:
                pickle.dump(outcome, file)

        self._pid = forking.fork(serve)
        os.close(answering)
        self._outcome: Result | Inconclusive = Inconclusive(OUT_OF_TIME)

    def result(self, seconds: float | None = None) -> Result:
        """Raises Inconclusive if there is none, or none yet after that long."""
        if self._pid and self._has_answered(seconds):
            try:
                with open(self._answers, "rb", closefd=False) as file:
                    self._outcome = pickle.load(file)
            except (EOFError, pickle.UnpicklingError):
                self._outcome = Inconclusive("the fork that read the loader crashed")
            self.close()
        if isinstance(self._outcome, Inconclusive):
            raise self._outcome.with_traceback(None)
        return self._outcome

    def _has_answered(self, seconds: float | None) -> bool:
        poll = select.poll()
        poll.register(self._answers, select.POLLIN)
        return bool(poll.poll(None if seconds is None else max(0, 1000 * seconds)))

    def close(self) -> None:
        if self._pid:
            if forking.is_running(self._pid):
                os.kill(self._pid, signal.SIGKILL)
                forking.release(self._pid)
            os.close(self._answers)
            self._pid = 0


def _prepare(keep: int, is_watched: bool) -> Isolation:
    gc.freeze()  # collecting the parent's garbage would end its workers and remove its files
    faulthandler.unregister(STACK_SIGNAL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    isolated = Isolation(keep, is_watched)
    multiprocessing.util._run_after_forkers()  # type: ignore[attr-defined]  # as a worker does
    with contextlib.suppress(KeyError):
        sys.modules["torch"].set_num_threads(1)  # its pool of threads was not copied
    return isolated


def outcome_of(function: Callable[[], Any]) -> Any:
    """Returns an Inconclusive in place of any exception."""
    try:
        return function()
    except Inconclusive as reason:
        return reason
    except BaseException as error:
        last_line = (str(error).strip().splitlines() or [""])[-1]
        return Raised(f"reading raised {type(error).__name__}: {last_line}")
