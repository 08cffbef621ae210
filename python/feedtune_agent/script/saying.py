"""Writes a line to the real job's stderr, without breaking its progress bar."""

from __future__ import annotations

import contextlib
import os
import sys


def say(text: str) -> None:
    if os.environ.get("LOCAL_RANK", "0") == "0":
        say_on_any_rank(text)


def say_on_any_rank(text: str) -> None:
    line = f"feedtune: {text}"
    tqdm = getattr(sys.modules.get("tqdm"), "tqdm", None)
    with contextlib.suppress(OSError, ValueError, AttributeError):  # the job may have closed it
        if getattr(tqdm, "_instances", None):
            sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)
        else:  # any other bar is cleared, and draws itself again
            sys.stderr.write(("\r\033[K" if sys.stderr.isatty() else "") + line + "\n")
