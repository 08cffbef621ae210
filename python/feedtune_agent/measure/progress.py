"""Notes how far a survey has come, so that feedtune can tell a hang and say what led to it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import threading
from pathlib import Path


class Progress:
    """The file `progress` is empty while a loader is built, and then holds the samples so far."""

    def __init__(self, folder: str) -> None:
        self.folder, self.samples = folder, 0
        self.file = os.open(os.path.join(folder, "progress"), os.O_WRONLY | os.O_CREAT, 0o600)

    def building(self) -> None:
        os.ftruncate(self.file, 0)

    def starting(self, workers: int, forks: bool) -> None:
        start = {"workers": workers, "forks": forks, "threads": _other_threads()}
        Path(self.folder, "start.json").write_text(json.dumps(start))
        self.add(0)

    def add(self, samples: int) -> None:
        self.samples += samples
        os.pwrite(self.file, b"%d" % self.samples, 0)

    def close(self) -> None:
        os.close(self.file)


def _other_threads() -> list[str]:
    """The threads that a fork leaves behind. A pool counts once, and only if it has a name."""
    known = {thread.native_id: thread.name for thread in threading.enumerate()}
    names = {name for number, name in known.items() if number != threading.get_native_id()}
    with contextlib.suppress(OSError):  # macOS has no /proc, and a thread may end meanwhile
        inherited = Path("/proc/self/comm").read_bytes()
        for task in Path("/proc/self/task").iterdir():
            if int(task.name) not in known and (name := (task / "comm").read_bytes()) != inherited:
                names.add(name.decode(errors="replace").strip())
    pools = {re.sub(r"[-_ ]\d+$", "", name) for name in names}
    # These are feedtune's own, and those of the queues of an earlier reading.
    return sorted(pools - {"feedtune", "QueueFeederThread"})
