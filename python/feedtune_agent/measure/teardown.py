"""Spares each trial a wait that only abandoning a stream halfway causes."""

from __future__ import annotations

import sys
import time
from types import ModuleType
from typing import Any

from ..patching import after_import


class NoSleep:
    """Stands in for `time` in `datasets`, which sleeps 5 s when a shuffled stream is closed.

    The same sleep at the real end of an epoch is part of the job, and stays.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)

    def sleep(self, seconds: float) -> None:
        if sys.exc_info()[0] is not GeneratorExit:
            time.sleep(seconds)


def _skip_sleep(module: ModuleType) -> None:
    if getattr(module, "time", None) is time:
        vars(module)["time"] = NoSleep()


def install() -> None:
    after_import("datasets.iterable_dataset", _skip_sleep)
