"""Turns exceptions into messages that hold the user's frames and none of ours."""

from __future__ import annotations

import sys
import traceback

from .protocol import Failed

MAX_SUMMARY_CHARACTERS, MAX_TRACEBACK_CHARACTERS = 300, 16_000


class UsageError(Exception):
    """A mistake that needs no traceback to be understood."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.remedy = remedy


def failure(message: str, remedy: str, detail: str = "") -> Failed:
    return Failed(event="failed", message=message, detail=detail, remedy=remedy)


def describe(error: BaseException, doing: str) -> Failed:
    if isinstance(error, UsageError):
        return failure(str(error), error.remedy)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not _is_ours(frame.filename)]
    lines = str(error).strip().splitlines() or [""]
    # A DataLoader wraps a worker's error, whose own line comes last.
    summary = lines[-1 if lines[0].startswith("Caught ") else 0]
    summary = summary.removeprefix(f"{type(error).__name__}: ")
    text = "".join(report.format())
    # Cuts fall between words, since half a secret would not be recognised.
    if len(summary) > MAX_SUMMARY_CHARACTERS:
        summary = summary[:MAX_SUMMARY_CHARACTERS].rpartition(" ")[0]
    if len(text) > MAX_TRACEBACK_CHARACTERS:
        text = text[-MAX_TRACEBACK_CHARACTERS:].partition(" ")[2]
    return failure(f"{doing} raised {type(error).__name__}: {summary}", _remedy(error), text)


def _is_ours(filename: str) -> bool:
    machinery = ("feedtune_agent/", "feedtune/_", "<frozen importlib", "importlib/__init__.py")
    return any(part in filename for part in machinery)


def _remedy(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{sys.executable} has no module '{error.name}'. Activate the environment that"
            " your job runs in, or name its interpreter with --python."
        )
    if isinstance(error, SystemExit):
        return 'Put code that parses arguments or exits under `if __name__ == "__main__":`.'
    return "Fix the error above; `feedtune probe` runs one configuration on its own."
