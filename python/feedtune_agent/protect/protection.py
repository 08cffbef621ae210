"""Completes, inside Python, the protection that feedtune has started a program under."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TypedDict

from ..patching import after_import
from . import lifeline, memmaps, moving, trackers


class Policy(TypedDict):
    kind: str
    dir: str
    scratch: str
    allowed: list[str]
    shared_memory: str
    guarded: bool
    owner: int


OUTSIDE = (
    "Python was started outside the protection of your files, by a launcher such as srun or"
    " docker, and was stopped; start feedtune there instead: srun feedtune tune -- python train.py"
)


def install(policy: Policy) -> None:
    if not _is_inside(policy):
        _stop(policy)
    lifeline.hold(policy["dir"])
    trackers.silence(policy["dir"])
    moving.install()
    began = os.stat(f"{policy['scratch']}/began").st_mtime_ns
    after_import("numpy", lambda numpy: memmaps.install(numpy, policy["allowed"], began))
    if policy["guarded"]:
        from . import guard

        guard.install(policy)


def _is_inside(policy: Policy) -> bool:
    """The environment travels to other machines and through daemons. The kernel's part does not."""
    if policy["kind"] == "overlay":
        return os.path.exists(f"{policy['scratch']}/inside/yes")
    if not os.path.exists(f"{policy['scratch']}/began"):
        return False
    if policy["kind"] == "landlock":
        try:  # Landlock keeps a process from looking into any that is not confined with it
            os.readlink(f"/proc/{policy['owner']}/cwd")
        except OSError as error:
            return isinstance(error, PermissionError)
        return False
    return True


def _stop(policy: Policy) -> None:
    with contextlib.suppress(OSError), open(f"{policy['dir']}/stopped", "w") as note:
        note.write(OUTSIDE)
    with contextlib.suppress(OSError):
        os.write(sys.stderr.fileno(), f"feedtune: {OUTSIDE}\n".encode())
    os._exit(1)
