"""Forks the job without running its signal handlers in the child, or losing a signal in the job."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import sys
import threading
import time
import weakref
from typing import Any, Callable

from .native import libc

EXIT_SECONDS, PR_SET_PDEATHSIG = 1, 1
# Whether this process only works ahead for a job.
is_fork = False
_parent = 0
_ending: set[int] = set()
_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """The first end closes in every fork, so that the second sees when this process is gone."""
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    for end in ends:
        end.setblocking(True)
    _sockets.add(ends[0])
    return ends


def fork(child: Callable[[], object]) -> int:
    """The child exits with 0 if the function returns."""
    if pid := split():
        return pid
    try:
        child()
        os._exit(0)
    finally:
        os._exit(1)


def split() -> int:
    """Returns 0 in the child, which has all signals blocked and must end with `os._exit`."""
    global is_fork, _parent
    reap()
    parent = libc.getpid()  # a supervisor changes the one in `os`
    with contextlib.ExitStack() as undo:
        if not is_fork:
            _defer_signals(undo)
        if not (pid := os.fork()):
            is_fork, _parent = True, parent
            undo.pop_all()
            sys.settrace(None)
            sys.setprofile(None)
    return pid


def end_with_parent() -> None:
    """Call it in a child. The parent is the thread that has forked it."""
    libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != _parent:
        os._exit(0)


def end(pid: int) -> None:
    if is_running(pid):
        os.kill(pid, signal.SIGKILL)
        release(pid)


def _defer_signals(undo: contextlib.ExitStack) -> None:
    """Python drops an exception that a handler raises within one of its hooks for forks.

    Blocking the signals does not prevent that, since any other thread can take one.
    """
    received: list[int] = []
    undo.callback(_run_handlers, received)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    is_main = threading.current_thread() is threading.main_thread()
    for number in signal.valid_signals() if is_main else ():
        if callable(handler := signal.getsignal(number)):
            action = ctypes.create_string_buffer(256)  # Python's call forgets its flags
            libc.sigaction(number, None, action)
            undo.callback(libc.sigaction, number, action, None)
            undo.callback(signal.signal, number, handler)
            signal.signal(number, lambda taken, _: received.append(taken))


def _run_handlers(numbers: list[int]) -> None:
    for number in numbers:
        handler: Any = signal.getsignal(number)
        handler(number, sys._getframe())


def is_running(pid: int) -> bool:
    """It is False too for a child that the job has collected itself."""
    return bool(libc.waitpid(pid, None, os.WNOHANG) == 0)


def release(pid: int) -> None:
    """For a child that is about to end. It is collected later, so that the job does not wait."""
    _ending.add(pid)


def reap(seconds: float = 0) -> None:
    end = time.monotonic() + seconds
    while True:
        _ending.difference_update([pid for pid in list(_ending) if not is_running(pid)])
        if not _ending or time.monotonic() >= end:
            return
        time.sleep(0.002)


def obstacle() -> str:
    """Says why this process must not fork, or is ""."""
    handler = signal.getsignal(signal.SIGCHLD)
    if callable(handler) and not getattr(handler, "__module__", "").startswith("torch."):
        return "the job handles SIGCHLD, which the end of a worker would raise"
    return "" if _fabric_allows_forks() else "libfabric aborts at a fork; set RDMAV_FORK_SAFE=1"


def _fabric_allows_forks() -> bool:
    names = "RDMAV_FORK_SAFE", "IBV_FORK_SAFE", "FI_EFA_FORK_SAFE"
    with open("/proc/self/maps", "rb") as maps:
        return (
            any(os.environ.get(name, "0") != "0" for name in names)
            or b"/libfabric" not in maps.read()
        )


def _forget() -> None:
    _ending.clear()
    for end in list(_sockets):
        end.close()


os.register_at_fork(after_in_child=_forget)
