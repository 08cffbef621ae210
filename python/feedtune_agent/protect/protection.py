"""Completes, inside Python, the protection that feedtune has started a program under."""

from __future__ import annotations

import ctypes
import os
import time
from typing import TypedDict

from ..patching import after_import
from . import lifeline, memmaps, moving, native_clients, network, trackers
from .stopping import stop


class Policy(TypedDict):
    kind: str
    dir: str
    scratch: str
    allowed: list[str]
    allowed_urls: list[str] | None
    shared_memory: str
    guarded: bool
    joins: int
    owner: int


OUTSIDE = (
    "Python was started outside the protection of your files, by a launcher such as srun or"
    " docker, and was stopped; start feedtune there instead: srun feedtune tune -- python train.py"
)


def install(policy: Policy) -> None:
    if policy["joins"] and not _is_inside(policy):
        _join(policy["joins"], policy["scratch"])
    if not _is_inside(policy):
        stop(policy["dir"], OUTSIDE)
    lifeline.hold(policy["dir"])
    trackers.silence(policy["dir"])
    network.install(policy["scratch"], policy["allowed_urls"] or [])
    native_clients.install(policy["dir"])
    moving.install()
    began = os.stat(f"{policy['scratch']}/began").st_mtime_ns
    after_import("numpy", lambda numpy: memmaps.install(numpy, policy["allowed"], began))
    if policy["guarded"]:
        from . import guard

        guard.install(policy)


def _join(pid: int, scratch: str) -> None:
    """Enters that process's overlay, so that a factory's ranks see each other's files."""
    here, process = os.getcwd(), f"/proc/{pid}"
    while os.path.exists(f"{process}/root") and not os.path.exists(
        f"{process}/root{scratch}/inside/yes"
    ):
        time.sleep(0.01)
    with open(f"{process}/ns/user") as user, open(f"{process}/ns/mnt") as mounts:
        for namespace in (user, mounts):
            ctypes.CDLL(None).setns(namespace.fileno(), 0)  # the caller checks where it is
    os.chdir(here)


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
