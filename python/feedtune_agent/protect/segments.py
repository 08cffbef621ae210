"""Keeps a probe from changing other programs' shared memory, where no overlay covers /dev/shm."""

from __future__ import annotations

import os
import shutil
import tempfile
from types import ModuleType
from typing import Any, Callable

from ..patching import after_import, wrap
from .layer import SHARED_MEMORY, Layer


def install(layer: Layer) -> None:
    def opening(original: Callable[..., int], path: str, flags: int, *args: Any, **kw: Any) -> int:
        try:
            descriptor = original(path, flags, *args, **kw)
        except PermissionError:  # it is another program's, so the probe gets a private copy
            theirs = original(path, os.O_RDONLY, *args, **kw)
            with open(theirs, "rb") as source, tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(source, copy)
                return os.dup(copy.fileno())
        if flags & os.O_EXCL:
            layer.own_segment(SHARED_MEMORY + path.lstrip("/"))
        return descriptor

    def removing(original: Callable[[str], None], path: str) -> None:
        # Python's resource tracker also removes the segments that a script only attached to.
        if layer.is_allowed(SHARED_MEMORY + path.lstrip("/")):
            original(path)

    def patch(module: ModuleType) -> None:
        wrap(module, "shm_open", opening)
        wrap(module, "shm_unlink", removing)

    if layer.covers_shared_memory:
        after_import("_posixshmem", patch)
