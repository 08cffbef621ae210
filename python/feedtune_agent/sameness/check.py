"""Answers feedtune's question whether a candidate's workers deliver what the user's settings do."""

from __future__ import annotations

import functools
import time
from typing import Any, Callable

from .. import loaders
from ..loaders.hooks import Iterate
from ..protocol import Compare, Compared, Config
from . import indexed
from .added_knobs import KnobCheck
from .forks import OUT_OF_TIME, Inconclusive, Snapshot
from .reading import Reader
from .streams import StreamCheck

# The rounds end this share of the time early, so that their results still arrive.
MARGIN = 0.05


class SamenessCheck:
    """Create it before the dataset is read in this process."""

    def __init__(self, build: Callable[[Config], Any], iterate: Iterate) -> None:
        self._snapshot = Snapshot(functools.partial(experiment, build, iterate))

    def run(self, command: Compare, deadline: float) -> Compared:
        try:
            result: Compared = self._snapshot.run(command, deadline)
        except Inconclusive as reason:
            return unchecked(str(reason))
        return result

    def close(self) -> None:
        self._snapshot.close()


def unchecked(reason: str) -> Compared:
    return Compared(
        event="compared",
        samples=0,
        faults=[],
        stream=False,
        persistent=False,
        caches=False,
        unchecked=reason,
    )


def experiment(
    build: Callable[[Config], Any], iterate: Iterate, command: Compare, deadline: float
) -> Compared:
    deadline -= MARGIN * (deadline - time.monotonic())
    loaders.reseed(command["seed"])
    if command["knob"]:
        differs, samples = KnobCheck(build, iterate, command, deadline).compare()
        return {**unchecked(""), "samples": samples, "faults": [command["knob"]] * differs}
    loader = build(command["arguments"])
    adapter = loaders.adapter_for(loader)
    facts = adapter.describe(loader)
    result = unchecked("")
    result["stream"] = adapter.is_stream(loader) is not False
    result["persistent"] = not facts["restarts_workers"]
    faults: set[str] = set()
    workers = command["workers"] or 0
    try:
        if result["stream"]:
            check = StreamCheck(build, iterate, command, deadline)
            is_torch_stream = bool(adapter.is_stream(loader))
            faults, result["samples"] = check.compare(is_torch_stream, adapter.keeps_order)
        elif workers > 1:  # the comparison with several covers one and none
            reader = Reader(loader, iterate, command)
            faults, result["samples"] = indexed.compare(reader, workers, command["seed"], deadline)
            is_first = workers == 2 and result["samples"] > 0
            result["caches"] = is_first and indexed.caches_in_process(reader, deadline)
            result["unchecked"] = "" if result["samples"] else OUT_OF_TIME
        result["faults"] = sorted(faults)
    except Inconclusive as reason:
        result["unchecked"] = str(reason)
        if isinstance(reason, indexed.WorkerRaised):
            result["faults"] = ["raises_in_worker"]
    return result
