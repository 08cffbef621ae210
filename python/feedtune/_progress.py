"""Passes the binary's lines on to this process's stderr, and keeps its error for an exception."""

from __future__ import annotations

import re
import shutil
import sys

from ._binary import ERROR_START

STUDY_LINE = re.compile(r"(?:Study|Resuming the study) (.+), seed \d+, on ")
NOTEBOOK_WIDTH = 110


class Progress:
    def __init__(self, shows: bool) -> None:
        self._shows, self._pending = shows, b""
        self.error = self._study = ""
        # Where a line can be drawn again, the trials share one.
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._width = shutil.get_terminal_size().columns - 1 if is_terminal else 0
        if type(sys.stderr).__module__.startswith("ipykernel"):
            self._width = NOTEBOOK_WIDTH
        self._is_drawn = False

    def add(self, data: bytes) -> None:
        *lines, self._pending = (self._pending + data).split(b"\n")
        for line in (line.decode(errors="replace") for line in lines):
            if self.error or line.startswith(ERROR_START):
                self.error += line + "\n"
                continue
            if named := STUDY_LINE.match(line):
                self._study = named[1]
            self._show(line)

    def _show(self, line: str) -> None:
        if not self._shows:
            return
        if self._width and re.match(r"\[ *\d+ s left\]", line) and ": failed" not in line:
            print(f"\r{line:{self._width}.{self._width}}", end="", file=sys.stderr, flush=True)
            self._is_drawn = True
        else:
            self.close()
            print(line, file=sys.stderr, flush=True)

    def say_what_is_kept(self) -> None:
        if self._study:
            self._show(f"The trials so far are kept. To go on, pass study={self._study!r}.")

    def close(self) -> None:
        if self._is_drawn:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._is_drawn = False
