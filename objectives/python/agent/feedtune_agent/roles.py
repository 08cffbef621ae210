"""Tells a script's loaders apart, although it and its libraries rebuild them."""

from __future__ import annotations

import os
import sys
import sysconfig
import weakref
from types import FrameType
from typing import Any

from .facts import length_of

# These rebuild the user's loader around the same dataset.
REBUILDERS = ("accelerate.", "lightning.", "pytorch_lightning.", "lightning_fabric.")
LIBRARY_FOLDERS = (os.path.dirname(__file__), sysconfig.get_paths()["stdlib"], "<")


class Role:
    """One loader as the script's author thinks of it, such as the training loader."""

    def __init__(self, number: int, kind: str, ordinal: int, site: object, where: str) -> None:
        self.number, self.kind, self.site, self.where = number, kind, site, where
        self.key = f"{kind}#{ordinal}"
        self.loaders: weakref.WeakSet[Any] = weakref.WeakSet()
        self.dataset_id = 0

    def __str__(self) -> str:
        return f"loader {self.number}, built at {self.where}"

    def is_named(self, name: str) -> bool:
        return name == str(self.number) or f"/{self.where.split()[0]}".endswith(f"/{name}")


class Cast:
    def __init__(self) -> None:
        self.roles: list[Role] = []

    def of(self, loader: Any) -> Role | None:
        return next((role for role in self.roles if loader in role.loaders), None)

    def add(self, loader: Any) -> Role:
        """Call this from the loader's constructor."""
        frames = _callers(loader)
        own = [frame for frame in frames if not _is_library(frame)] or frames
        dataset = loader.dataset
        kind = ":".join(
            [
                os.path.basename(own[0].f_code.co_filename),
                own[0].f_code.co_name,
                type(dataset).__name__,
                type(loader.sampler).__name__,
            ]
        )
        lines = [(frame.f_code, frame.f_lineno) for frame in [frames[0], *own[:2]]]
        site = (lines, kind, length_of(dataset))
        role = next((role for role in self.roles if role.site == site), None)
        if frames[0].f_globals.get("__name__", "").startswith(REBUILDERS):
            inner = id(dataset), id(getattr(dataset, "dataset", None))
            role = next((r for r in reversed(self.roles) if r.dataset_id in inner), None)
        if role is None:
            where = f"{_short(own[0].f_code.co_filename)}:{own[0].f_lineno}"
            ordinal = sum(other.kind == kind for other in self.roles)
            about = f"{where} ({type(dataset).__name__})"
            role = Role(len(self.roles) + 1, kind, ordinal, site, about)
            self.roles.append(role)
        role.loaders.add(loader)
        if not frames[0].f_globals.get("__name__", "").startswith(REBUILDERS):
            role.dataset_id = id(dataset)
        return role

    def succeeds(self, loader: Any, role: Role) -> bool:
        """A loader on the same dataset takes over a role whose own loaders are gone."""
        if role.loaders or id(loader.dataset) != role.dataset_id:
            return False
        for other in self.roles:
            other.loaders.discard(loader)
        role.loaders.add(loader)
        return True


def _callers(loader: Any) -> list[FrameType]:
    frames: list[FrameType] = []
    frame = sys._getframe().f_back
    while frame is not None:
        code = frame.f_code
        ours = code.co_filename.startswith(LIBRARY_FOLDERS[0])
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount and not frames else None
        if not ours and first is not loader:  # a subclass's constructor is not the place
            frames.append(frame)
        frame = frame.f_back
    return frames


def _is_library(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return "-packages/" in file or file.startswith(LIBRARY_FOLDERS)


def _short(file: str) -> str:
    relative = os.path.relpath(file)
    return file if relative.startswith("..") else relative
