"""Notes the shared memory and temporary files that a probe creates, to be removed after a kill."""

from __future__ import annotations

import contextlib
import json
import os
from types import ModuleType
from typing import Any, Callable

from ..patching import after_import, wrap

SHARED_MEMORY = "/dev/shm"


class Notes:
    def __init__(self, scratch: str) -> None:
        self.file = os.path.join(scratch, "leftovers")

    def write(self, **note: object) -> None:
        with contextlib.suppress(OSError), open(self.file, "a") as notes:
            notes.write(json.dumps(note) + "\n")

    def created(self, path: str | bytes) -> None:
        with contextlib.suppress(OSError):
            self.write(path=os.fsdecode(path), inode=os.lstat(path).st_ino)

    def opening_segment(self, shm_open: Callable[..., int], *args: Any, **kwargs: Any) -> int:
        descriptor = shm_open(*args, **kwargs)
        if len(args) > 1 and args[1] & os.O_EXCL:  # without it, the segment may be another job's
            self.created(os.path.join(SHARED_MEMORY, args[0].lstrip("/")))
        return descriptor

    def making_temporary(self, make: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        made = make(*args, **kwargs)
        self.created(made[1] if isinstance(made, tuple) else made)
        return made

    def watch_tempfile(self, module: ModuleType) -> None:
        wrap(module, "mkdtemp", self.making_temporary)
        wrap(module, "_mkstemp_inner", self.making_temporary)


def install(scratch: str, with_temporary_files: bool) -> None:
    notes = Notes(scratch)
    after_import("_posixshmem", lambda module: wrap(module, "shm_open", notes.opening_segment))
    os.register_at_fork(after_in_child=lambda: notes.write(pid=os.getpid()))
    if with_temporary_files:
        after_import("tempfile", notes.watch_tempfile)
