"""Sets up what every probed process needs, before the user's code is imported."""

from __future__ import annotations

from .measure import stacks, teardown, traffic
from .measure.sharding import ShardingWatch
from .protect import leftovers


def install(scratch: str, with_temporary_files: bool) -> ShardingWatch:
    leftovers.install(scratch, with_temporary_files)
    stacks.install(scratch)
    teardown.install()
    traffic.install(scratch)
    return ShardingWatch(scratch)
