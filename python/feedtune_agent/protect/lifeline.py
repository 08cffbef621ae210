"""Has the kernel end a process group of the script's own making, once feedtune is gone."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys


def hold(folder: str) -> None:
    """torchrun, for one, gives each rank a group, which feedtune's own lifeline does not reach."""
    if sys.platform == "linux" and os.getpgrp() == os.getpid():
        with contextlib.suppress(OSError):
            pipe = os.open(f"{folder}/lifeline", os.O_RDONLY | os.O_NONBLOCK)
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
            os.read(pipe, 1)  # raises for as long as anyone holds the other end
            os.killpg(0, signal.SIGKILL)
