"""Writes a line to the real job's stderr, without breaking its progress bar."""

from __future__ import annotations

import contextlib
import os
import select
import sys

STDERR = 2


def is_first_rank() -> bool:
    """Of this node's. Those of `mp.spawn` have no LOCAL_RANK, and share their parent's feedtune."""
    group, processes = sys.modules.get("torch.distributed"), sys.modules.get("multiprocessing")
    is_spawned = "LOCAL_RANK" not in os.environ and processes and processes.parent_process()
    if is_spawned and group and getattr(group, "is_initialized", bool)():
        return bool(group.get_rank() == 0)
    return os.environ.get("LOCAL_RANK", "0") == "0"


def say(text: str) -> None:
    if is_first_rank():
        say_on_any_rank(text)


def say_on_any_rank(text: str) -> None:
    line = "".join(f"feedtune: {part}\n" for part in text.split("\n"))
    if "ipykernel" in sys.modules:  # a notebook shows only this stream
        sys.stderr.write(line)
    elif has_stderr():
        # A progress bar is cleared, and draws itself again.
        write(("\r\033[K" if os.isatty(STDERR) else "") + line)


def has_stderr() -> bool:
    """Otherwise its number may be another file's."""
    return sys.__stderr__ is not None and not sys.__stderr__.closed


def write(text: str) -> None:
    """It bypasses sys.stderr, where a line that cannot be written would change the exit status."""
    waiting = select.poll()
    waiting.register(STDERR, select.POLLOUT)
    if waiting.poll(0) == [(STDERR, select.POLLOUT)]:  # or it would block, or raise SIGPIPE
        with contextlib.suppress(OSError):
            os.write(STDERR, text.encode(errors="replace"))
