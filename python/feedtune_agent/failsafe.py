"""Keeps an error of feedtune's from a real job, and an error of the job's from feedtune."""

from __future__ import annotations

import functools
import os
import signal
import sys
import traceback
from types import FrameType
from typing import Any, Callable, TypeVar

from .script.saying import say_on_any_rank

Result = TypeVar("Result")

# Once this says why, nothing more is tuned in this process.
failure = ""
# These end what is running. One may be called after another has failed.
cleanups: list[Callable[[], None]] = []
# A process that the job's main process speaks for keeps quiet.
is_quiet = False
_pending: list[BaseException] = []


class Refused(Exception):
    """Says why batches cannot be loaded ahead just now. It is no error."""


def reason_of(error: Refused | OSError) -> str:
    """A shortage, as of processes or descriptors, is a reason to wait as well."""
    return str(error) if isinstance(error, Refused) else f"workers cannot run: {error.strerror}"


def safely(function: Callable[..., Result], *arguments: Any) -> Result | None:
    """Returns None, and ends the tuning, if one of feedtune's functions raises."""
    try:
        return function(*arguments)
    except Exception as error:
        if is_the_jobs(error):
            raise
        place = traceback.extract_tb(error.__traceback__)[-1]
        # The error's text may quote the job's data or a secret.
        detail = f": {os.strerror(error.errno)}" if getattr(error, "errno", 0) else ""  # type: ignore[attr-defined]
        stop(f"{type(error).__name__}{detail} at {os.path.basename(place.filename)}:{place.lineno}")
        return None


class Closing:
    """It is closed once nothing refers to it, unless this is a fork or Python is exiting."""

    # The process that must close it, or 0 if none has to.
    owner = 0

    def close(self) -> None:
        if self.owner == os.getpid():
            self.owner = 0
            self._close()

    def _close(self) -> None:
        raise NotImplementedError

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        try:
            if not is_exiting():
                safely(self.close)
        except BaseException as error:  # a signal handler's, which Python would drop here
            _pending.append(error)


def raise_pending() -> None:
    """Call it before each batch."""
    if _pending:
        raise _pending.pop()


def stop(cause: str) -> None:
    global failure
    if failure:
        return
    failure = cause
    if not is_quiet:
        line = (
            f"warning: the job goes on with its own loaders, after an error in feedtune ({cause})"
        )
        safely(say_on_any_rank, line)
    for cleanup in cleanups:
        safely(cleanup)


def is_the_jobs(error: BaseException) -> bool:
    """Whether a signal handler raised it. Python runs one between any two of our statements."""
    handlers = {_code_of(signal.getsignal(number)) for number in signal.valid_signals()}
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(
        frame.f_code in handlers or _was_handed(frame, caller)
        for caller, frame in zip(frames, frames[1:])
    )


def _code_of(handler: Any) -> Any:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)


def _was_handed(frame: FrameType, caller: FrameType) -> bool:
    """A handler gets the frame that it interrupts. This finds one that has removed itself."""
    values = list(frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value]
    return any(value is caller for value in values)
