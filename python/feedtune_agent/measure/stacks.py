"""Lets feedtune ask where a process hangs."""

from __future__ import annotations

import faulthandler
import os
import signal

# Ignored by default, so it harms no process that lacks the agent. Forked workers inherit it.
STACK_SIGNAL = signal.SIGWINCH


def install(scratch: str) -> None:
    file = os.open(os.path.join(scratch, "stacks"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    faulthandler.register(STACK_SIGNAL, file, all_threads=False)
