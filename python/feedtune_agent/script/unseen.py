"""Says so if a live job has ended without a loader. Its processes share a list for that."""

from __future__ import annotations

import atexit
import contextlib
import os

from .saying import say_on_any_rank

# internal/process/pythonhook/watcher.go has the other side.
LIST, JOB, SEEN = "_FEEDTUNE_HOOKED", "_FEEDTUNE_UNSEEN", b"loader\n"
_has_seen = False


def add(line: bytes) -> None:
    """feedtune's watcher removes the list once it has nothing more to wait for."""
    with contextlib.suppress(KeyError, OSError):
        hooked = os.open(os.environ[LIST], os.O_WRONLY | os.O_APPEND)
        with open(hooked, "wb", 0) as file:
            file.write(line)


def saw_loader() -> None:
    global _has_seen
    if not _has_seen:
        _has_seen = True
        add(SEEN)


def install() -> None:
    """The watcher would say it only after the job has ended, and so after the shell's prompt."""
    pid, _, line = os.environ.get(JOB, "").partition(" ")

    def exiting() -> None:
        with contextlib.suppress(KeyError, OSError), open(os.environ[LIST], "rb") as file:
            if pid == str(os.getpid()) and SEEN not in file.read():
                saw_loader()
                say_on_any_rank(line)

    atexit.register(exiting)
