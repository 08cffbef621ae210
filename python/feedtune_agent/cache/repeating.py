"""Guesses, as a loader's first pass begins, whether the job will make another."""

from __future__ import annotations

import dis
from types import FrameType

from ..source import is_library, module_of, stack

# These only hand batches on, so their loops say nothing about epochs.
PASSING_ON = ("feedtune", "torch.", "tqdm.", "rich.", "threading")


def may_repeat() -> bool:
    """Whether the call comes from within a loop of the user's, or from a library's trainer."""
    for frame in (frame for frame in stack() if not module_of(frame).startswith(PASSING_ON)):
        if is_library(frame.f_code.co_filename) or _is_in_loop(frame):
            return True
        if frame.f_code.co_name == "<module>":  # beyond it is only what has started the script
            break
    return False


def _is_in_loop(frame: FrameType) -> bool:
    """A loop that is only asking for its next item does not count."""
    steps = list(dis.get_instructions(frame.f_code))
    here = max(step.offset for step in steps if step.offset <= frame.f_lasti)
    jumps = (step for step in steps if step.opcode in (*dis.hasjrel, *dis.hasjabs))
    return any(jump.argval < here <= jump.offset for jump in jumps)
