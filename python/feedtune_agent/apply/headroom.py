"""Says whether the job has the memory and the descriptors for a fork, as things stand now."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

# This share of the memory stays free, and this many descriptors.
SPARE_SHARE, SPARE_DESCRIPTORS = 0.1, 32
CGROUPS = "/sys/fs/cgroup"
# For each version of cgroups: the limit, the use, and the part of that which can be reclaimed.
CGROUP_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def lack_of_descriptors() -> str:
    spare = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - len(os.listdir("/dev/fd"))
    return "the job is near its limit on open files" if spare < SPARE_DESCRIPTORS else ""


def lack_of_memory(needed: int) -> str:
    """Each rank of this machine may ask for as much."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return "workers would leave too little memory" if ranks * needed > spare_memory() else ""


def spare_memory() -> int:
    return int(min(free - SPARE_SHARE * limit for free, limit in _limits()))


def private_bytes() -> int:
    """After a fork, the kernel copies each of these pages that the job writes."""
    return 1024 * _figure(Path("/proc/self/status").read_text(), "RssAnon:")


def _limits() -> Iterator[tuple[int, int]]:
    """Yields what is free and what there is, for the machine and for each cgroup above the job."""
    machine = Path("/proc/meminfo").read_text()
    yield 1024 * _figure(machine, "MemAvailable:"), 1024 * _figure(machine, "MemTotal:")
    for controllers, path in re.findall(r"(?m)^\d+:(|[^:]*memory[^:]*):/(.*)", _own_cgroups()):
        limit_file, use_file, reclaimable = CGROUP_FILES[bool(controllers)]
        for part in (Path(path), *Path(path).parents):
            folder = Path(CGROUPS, controllers, part)
            limit = (folder / limit_file).read_text() if (folder / limit_file).exists() else "max"
            if not limit.startswith("max"):
                cache = _figure((folder / "memory.stat").read_text(), reclaimable)
                yield int(limit) - int((folder / use_file).read_text()) + cache, int(limit)


def _own_cgroups() -> str:
    return Path("/proc/self/cgroup").read_text() if os.path.exists("/proc/self/cgroup") else ""


def _figure(text: str, name: str) -> int:
    found = re.search(rf"(?m)^{name}\s+(\d+)", text)
    return int(found[1]) if found else 0
