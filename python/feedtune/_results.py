"""What a study and a check return."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, Callable, NamedTuple

from ._settings import Settings


class Rate(NamedTuple):
    """Samples a second, or a ratio of two such rates, with its 95% interval."""

    value: float
    low: float
    high: float


class StudyWarning(NamedTuple):
    """A reason to doubt the answer, or a side effect of it. See docs/reference/results.md."""

    code: str
    message: str


def _rate_of(figures: Mapping[str, Any], key: str = "samples_per_second") -> Rate:
    return Rate(figures[key], figures["low"], figures["high"])


class Result:
    """The answer of a study. It prints as the command's does, and has plots in a notebook.

    Attributes:
        study: Its name in the database, for `feedtune show` and `feedtune.load`.
        config: The best settings, such as {"workers": 8, "prefetch": 2}. A knob that was not
            shown to keep the training the same has the loader's own value.
        best: Their rate.
        baseline: The rate of the loader's own settings, or None if those fail.
        gain: The first over the second, or None if they were not compared.
        gain_confirmed: Whether the whole interval of the gain lies above 1.
        warnings: What you should know before you use the answer.
        trials: A dict for each probe, as in `json`.
        json: All that `feedtune tune --json` prints.
    """

    def __init__(self, answer: Mapping[str, Any], build: Callable[[Settings], Any]) -> None:
        self._text, self._html, self._build = answer["text"], answer["html"], build
        self.json: dict[str, Any] = answer["value"]
        baseline, gain = self.json["baseline"], self.json["gain"]
        self.study: str = self.json["study"]
        shown = self.json.get("same_training", {}).get("config")
        self.config = Settings(shown or self.json["best"]["config"])
        self.best = _rate_of(self.json["best"])
        self.baseline = _rate_of(baseline) if baseline else None
        self.gain = _rate_of(gain, "ratio") if gain else None
        self.gain_confirmed: bool = self.json["gain_confirmed"]
        self.warnings = [StudyWarning(w["code"], w["message"]) for w in self.json["warnings"]]
        self.trials: list[dict[str, Any]] = self.json["trials"]

    def loader(self, cache_size: int = sys.maxsize) -> Any:
        """Returns a new loader with the best settings, on the same dataset.

        A DataLoader caches the work that its epochs repeat, in up to `cache_size` bytes.
        """
        from ._live import add_cache

        loader = self._build(self.config)
        add_cache(loader, cache_size)
        return loader

    def __repr__(self) -> str:
        return str(self._text).rstrip()

    def _repr_html_(self) -> str:
        return str(self._html)


class Finding(NamedTuple):
    """The outcome of one check. docs/guides/check.md explains each."""

    check: str
    status: str
    message: str


class Findings(list[Finding]):
    """The outcome of every check. It prints as the command's answer does.

    Attributes:
        faults: Those that have failed.
        json: All that `feedtune check --json` prints.
    """

    def __init__(self, answer: Mapping[str, Any]) -> None:
        self._text = answer["text"]
        self.json: dict[str, Any] = answer["value"]
        super().__init__(
            Finding(c["check"], c["status"], c["message"]) for c in self.json["checks"]
        )
        self.faults = [finding for finding in self if finding.status == "fault"]

    def __repr__(self) -> str:
        return str(self._text).rstrip()
