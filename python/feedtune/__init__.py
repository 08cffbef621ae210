"""Finds the fastest settings of a data loader, on your own hardware.

    result = feedtune.tune(loader, budget="30s")
    loader = result.loader()

It is a client of the `feedtune` command, which does the search and keeps the studies.
"""

from ._api import check, live, load, tune
from ._binary import Error, version
from ._results import Finding, Findings, Rate, Result, StudyWarning
from ._settings import Settings

__all__ = [
    "Error",
    "Finding",
    "Findings",
    "Rate",
    "Result",
    "Settings",
    "StudyWarning",
    "check",
    "live",
    "load",
    "tune",
]
__version__ = version()
