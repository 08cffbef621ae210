"""Keeps a loader's latest figures, for the job's own code and for its trackers."""

from __future__ import annotations

from typing import Any

from ..protocol import Report

# A loader from `feedtune.live` has them in this attribute.
ATTRIBUTE = "feedtune"
SECONDS = 1


class Figures:
    def __init__(self) -> None:
        self.latest: dict[str, float] = {}
        self._shown: list[dict[str, float]] = []
        self.step_seconds = self._seconds = self._wait = self._samples = 0.0

    def show_on(self, loaders: list[Any]) -> None:
        """A trainer may read a copy of the loader that the job has kept."""
        found = (vars(loader).get(ATTRIBUTE) for loader in loaders)
        self._shown = [shown for shown in found if type(shown) is dict]

    def add(self, report: Report, read_ahead_files: int) -> None:
        self._seconds, self._wait = self._seconds + report["seconds"], self._wait + report["wait"]
        self._samples += report["samples"]
        self.step_seconds += report["seconds"] - report["wait"] - report["others"]
        if not self._seconds or (self.latest and self._seconds < SECONDS):
            return
        settings = report["settings"]
        self.latest = {
            "samples_per_second": self._samples / self._seconds,
            "wait_share": self._wait / self._seconds,
            "workers": settings["workers"],
            "prefetch": settings["prefetch"],
            **settings["added"],
            **({"read_ahead_files": read_ahead_files} if read_ahead_files else {}),
        }
        self._seconds = self._wait = self._samples = 0
        for shown in self._shown:
            shown.clear()
            shown.update(self.latest)
