"""What can be told from the user's code without running it."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FrameType

OUR_FOLDER = os.path.dirname(sys._getframe().f_code.co_filename)  # a factory's agent has no file
LIBRARY_FOLDERS = (OUR_FOLDER, sysconfig.get_paths()["stdlib"], "<")


def is_library(file: str) -> bool:
    return "-packages/" in file or file.startswith(LIBRARY_FOLDERS)


def inner_code(code: CodeType) -> Iterator[CodeType]:
    """The code of the functions and classes that `code` defines."""
    return (part for part in code.co_consts if isinstance(part, CodeType))


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that it uses, in its inner functions too."""
    return set(code.co_names).union(*map(names_in, inner_code(code)))


def stack() -> Iterator[FrameType]:
    """The frames of this thread, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def names_in_running_files() -> set[str]:
    """The names in the user's functions that are running, and in the files that hold them."""
    frames = [f for f in stack() if not is_library(f.f_code.co_filename)]
    return set().union(*(names_in(f.f_code) | f.f_globals.keys() for f in frames))
