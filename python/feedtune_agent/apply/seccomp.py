"""Has the kernel hand this process's system calls to a function, unless they are harmless."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import struct
from collections.abc import Sequence
from typing import Any, Callable

from ..failsafe import Refused
from . import native, syscalls
from .native import libc
from .syscalls import NUMBERS

LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
ALLOW, TRAP, FAIL = 0x7FFF0000, 0x00030000, 0x00050000
NUMBER_AT, MACHINE_AT, ARGUMENTS_AT = 0, 4, 16
CLONE_THREAD, AT_EMPTY_PATH = 0x10000, 0x1000
SA_SIGINFO, SA_NODEFER = 4, 0x40000000
PR_SET_NO_NEW_PRIVS, PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 38, 22, 2
# A call with this as its sixth argument passes the filter. It guards against accidents only.
PERMIT = 0x7E3D5A11
# The kernel's name for each machine, and where a signal's context has the arguments and the result.
MACHINE_ID, ARGUMENT_WORDS, RESULT_WORD = {
    "aarch64": (0xC00000B7, (23, 24, 25, 26, 27), 23),
}.get(syscalls.MACHINE, (0xC000003E, (13, 14, 17, 7, 5), 18))
NAMES = {number: name for name, number in NUMBERS.items()}

Instruction = tuple[int, int, int, int]
_handlers: list[Any] = []


def call(name: str, *arguments: int) -> int:
    """Makes a call past the filter, from within a handler. An error is returned as negative."""
    result: int = libc.syscall(NUMBERS[name], *(*arguments, 0, 0, 0, 0, 0)[:5], PERMIT)
    return -ctypes.get_errno() if result == -1 else result


def install(first_own: int, handle: Callable[[str, Sequence[int]], int], crash: Any) -> None:
    """Descriptors from `first_own` on are free to use. `handle` returns the result of a call."""

    def on_signal(number: int, details: int, context: int) -> None:
        try:
            if number != signal.SIGSYS:
                crash()
            words = (ctypes.c_long * 32).from_address(context)
            name = NAMES.get(ctypes.c_int.from_address(details + 24).value, "")
            words[RESULT_WORD] = handle(name, [words[word] for word in ARGUMENT_WORDS])
        except BaseException:  # the interrupted code must not go on with a made-up result
            os._exit(1)

    _handlers.append(ctypes.CFUNCTYPE(None, ctypes.c_int, *[ctypes.c_void_p] * 2)(on_signal))
    address = ctypes.cast(_handlers[-1], ctypes.c_void_p).value
    action = struct.pack("P128xiP", address, SA_SIGINFO | SA_NODEFER, 0)
    caught = signal.SIGSYS, signal.SIGSEGV, signal.SIGBUS
    for number in caught:
        native.checked(libc.sigaction(number, action, None))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, caught)
    program = _program(first_own)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    is_set = call("prctl", PR_SET_NO_NEW_PRIVS, 1) == 0
    if not is_set or libc.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, header):
        raise Refused("this kernel has no seccomp, which keeps a worker from changing anything")


def _program(first_own: int) -> list[Instruction]:
    def allow_if(name: str, argument: int, test: int, value: int) -> list[Instruction]:
        return [
            (IF_EQUAL, 0, 4, NUMBERS[name]),
            (LOAD, 0, 0, ARGUMENTS_AT + 8 * argument),
            (test, 0, 1, value),
            (RETURN, 0, 0, ALLOW),
            (RETURN, 0, 0, TRAP),
        ]

    program = [(LOAD, 0, 0, MACHINE_AT), (IF_EQUAL, 1, 0, MACHINE_ID), (RETURN, 0, 0, TRAP)]
    program += (LOAD, 0, 0, ARGUMENTS_AT + 8 * 5), (IF_EQUAL, 0, 1, PERMIT), (RETURN, 0, 0, ALLOW)
    program.append((LOAD, 0, 0, NUMBER_AT))
    for number in syscalls.PRIVATE.values():
        program += (IF_EQUAL, 0, 1, number), (RETURN, 0, 0, ALLOW)
    for name in syscalls.ON_DESCRIPTOR.keys() - {"fcntl"}:  # which can take a lock on any file
        program += allow_if(name, 0, IF_AT_LEAST, first_own)
    program += allow_if("clone", 0, IF_ANY_BIT, CLONE_THREAD)
    program += allow_if("newfstatat", 3, IF_ANY_BIT, AT_EMPTY_PATH)
    program += allow_if("statx", 2, IF_ANY_BIT, AT_EMPTY_PATH)
    for name in ("clone3", "openat2"):  # a filter cannot read their flags, and callers fall back
        program += (IF_EQUAL, 0, 1, NUMBERS[name]), (RETURN, 0, 0, FAIL | errno.ENOSYS)
    return [*program, (RETURN, 0, 0, TRAP)]
