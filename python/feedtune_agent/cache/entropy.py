"""Notices loading that depends on fresh entropy, the clock, or the process that it runs in."""

from __future__ import annotations

import os
import random
import sys
import time
from typing import Any, Callable

from ..apply.origins import Origin
from ..apply.reach import Reach
from ..patching import wrap

CLOCKS = "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns process_time"
CALENDARS = "clock_gettime clock_gettime_ns localtime gmtime strftime ctime"
# These cannot be wrapped, so their names in the user's code count as calls.
NAMES = (
    "now utcnow today initial_seed get_state getstate get_rng_state current_process get_ident"
    " get_worker_info getpid randn randu randShuffle"
)


def _sources() -> list[tuple[Any, str]]:
    return [
        *((time, name) for name in f"{CLOCKS} {CALENDARS}".split()),
        *((os, name) for name in ("urandom", "getrandom", "times")),
        (random, "_urandom"),  # NumPy's fresh seeds come from here too
        (sys.modules.get("torch"), "initial_seed"),
        (sys.modules.get("torch.utils.data"), "get_worker_info"),
    ]


def hidden_in(reach: Reach) -> str:
    """Names a source that `watch` would miss, as after `from time import`, or is ""."""
    held = [name for owner, name in _sources() if id(getattr(owner, name, None)) in reach.objects]
    return min([*held, *reach.names[Origin.USER].intersection(NAMES.split())], default="")


def watch(notice: Callable[[], None]) -> None:
    """Call it in a fork."""

    def using(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        if frame.f_code.co_name == "method" and frame.f_back:  # the one that `wrap` has made
            frame = frame.f_back
        if not frame.f_globals.get("__name__", "").startswith("feedtune_agent"):
            notice()
        return function(*args, **kwargs)

    def seeding(seed: Callable[..., Any], generator: Any, a: Any = None, version: int = 2) -> Any:
        if a is None:
            notice()
        return seed(generator, a, version)

    for owner, name in _sources():
        wrap(owner, name, using)
    wrap(random.Random, "seed", seeding)
