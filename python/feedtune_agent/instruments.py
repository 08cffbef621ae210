"""Sets up what every probed process needs, before the user's code is imported."""

from __future__ import annotations

import os
import random

from .measure import stacks, teardown, traffic
from .measure.sharding import ShardingWatch
from .patching import after_import
from .protect import leftovers


def install(scratch: str, with_temporary_files: bool) -> ShardingWatch:
    leftovers.install(scratch, with_temporary_files)
    stacks.install(scratch)
    if seed := int(os.environ.get("_FEEDTUNE_SEED", "0")):  # two jobs must build the same data
        random.seed(seed)
        after_import("numpy.random", lambda m: m.seed(seed))
        after_import("torch", lambda m: m.default_generator.manual_seed(seed))
    teardown.install()
    traffic.install(scratch)
    return ShardingWatch(scratch)
