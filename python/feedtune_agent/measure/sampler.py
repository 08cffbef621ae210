"""Samples one thread's stack from another, and whether the thread is blocked."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import os
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from types import FrameType
from typing import Callable

from ..apply import seccomp, syscalls
from ..source import OUR_FOLDER

INTERVAL_SECONDS = 0.002
# With Python's 5 ms, samples would fall only where the loader lets go of the interpreter.
SWITCH_SECONDS = 0.00002
AT_FDCWD = -100
# A file, a function with its first line, and the line that it is at.
Frame = tuple[str, str, int, int]
# The innermost frame comes first.
Stack = tuple[Frame, ...]

# It keeps the interpreter, which the sampler would otherwise have to wait for again.
_pread = ctypes.PyDLL(None).pread
_pread.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_long]
_RUNTIME, RUNTIME_BYTES = (
    ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime")),
    1 << 19,
)


@dataclass
class Recording:
    # For each stack: its seconds, and those in which the thread was blocked.
    times: dict[Stack, list[float]] = field(default_factory=dict)
    # How often a file was opened, and where.
    opens: Counter[tuple[bytes, Stack]] = field(default_factory=Counter)
    # The CPU seconds that the sampling has taken.
    cost: float = 0
    bytes_read: int = 0


def stack_of(frame: FrameType | None, end: int = 0) -> Stack | None:
    """The frames within the one whose id is `end`. It is None if that one is not among them."""
    frames = []
    while frame is not None and id(frame) != end:
        code = frame.f_code
        frames.append((code.co_filename, code.co_name, code.co_firstlineno, frame.f_lineno or 0))
        frame = frame.f_back
    return tuple(frames) if frame is not None or not end else None


def is_ours(frame: Frame) -> bool:
    return frame[0].startswith(OUR_FOLDER)


class Sampler:
    def __init__(self, end: int = 0, each: Callable[[Sampler], None] | None = None) -> None:
        """Call it in the thread to sample. `each` is called in the sampler's, after each sample."""
        self._recording, self._end, self._each = Recording(), end, each
        self._thread, self._switch = _thread.get_ident(), sys.getswitchinterval()
        self._syscall, self._io = _open("syscall"), _open("io")
        self._clock = time.pthread_getcpuclockid(self._thread) if syscalls.IS_KNOWN else None
        self._bytes, self._running = self._bytes_read(), _thread.allocate_lock()
        self._running.acquire()
        _thread.start_new_thread(self._run, (time.perf_counter(),))
        sys.setswitchinterval(SWITCH_SECONDS)

    def stop(self) -> Recording:
        """It does not wait for the sampler's thread, which may have no core."""
        sys.setswitchinterval(self._switch)
        try:
            return self.take()
        finally:
            self._running.release()

    def take(self) -> Recording:
        recording, self._recording = self._recording, Recording()
        before, self._bytes = self._bytes, self._bytes_read()
        recording.bytes_read = self._bytes - before
        return recording

    def note_open(self, path: bytes) -> None:
        self._recording.opens[path, stack_of(sys._getframe(), self._end) or ()] += 1

    def cpu(self) -> float:
        """That of the sampled thread."""
        with contextlib.suppress(OSError):  # it may have ended
            return 0 if self._clock is None else time.clock_gettime(self._clock)
        return 0

    def _bytes_read(self) -> int:
        return int([*_words(self._io), b"0", b"0"][1])

    def _is_blocked(self, has_run: bool) -> bool:
        """A thread that has lost the interpreter, to the sampler or another, waits for a lock."""
        call, *arguments = [*_words(self._syscall), b"running"]
        if call == b"running" or int(call) != syscalls.NUMBERS["futex"]:
            return call != b"running"
        return not (has_run or _is_interpreters(int(arguments[0], 16)))

    def _run(self, began: float) -> None:
        """Each tick counts alike, and none depends on when the last sample could be taken.

        A native call that keeps the interpreter gets all the ticks that have passed during it.
        """
        dice, cpu = random.Random(began), self.cpu()
        tick = began + INTERVAL_SECONDS * dice.random()
        try:
            while not self._running.acquire(timeout=max(0, tick - time.perf_counter())):
                stack = stack_of(sys._current_frames().get(self._thread), self._end)
                before, cpu, seconds = cpu, self.cpu(), 0.0
                is_blocked = self._is_blocked(has_run=cpu - before > INTERVAL_SECONDS / 10)
                while tick <= time.perf_counter():  # a fixed pace could match the loader's
                    tick += INTERVAL_SECONDS * (0.5 + dice.random())
                    seconds += INTERVAL_SECONDS
                if stack is not None:
                    sums = self._recording.times.setdefault(stack, [0.0, 0.0])
                    sums[:] = sums[0] + seconds, sums[1] + seconds * is_blocked
                self._recording.cost = time.thread_time()
                if self._each is not None:
                    self._each(self)
        finally:
            for fd in (fd for fd in (self._syscall, self._io) if fd >= 0):
                os.close(fd)


def _is_interpreters(lock: int) -> bool:
    """The global lock is a part of the runtime's static state."""
    return 0 <= lock - _RUNTIME < RUNTIME_BYTES


def _words(fd: int) -> list[bytes]:
    buffer = ctypes.create_string_buffer(32)
    length = _pread(fd, buffer, len(buffer), 0)
    return buffer.raw[: max(0, length)].split()


def _open(name: str) -> int:
    """In a guarded worker it must not count as a file that loading has read."""
    path = ctypes.create_string_buffer(f"/proc/thread-self/{name}".encode())
    if not syscalls.IS_KNOWN:
        return -1
    return seccomp.call("openat", AT_FDCWD, ctypes.addressof(path), os.O_RDONLY | os.O_CLOEXEC)
