"""Tells a script's loaders apart, although it and its libraries rebuild them."""

from __future__ import annotations

import os
import sys
import sysconfig
import weakref
from types import FrameType
from typing import Any

from ..loaders.data import length_of

# These rebuild the user's loader around the same dataset.
REBUILDERS = ("accelerate.", "lightning.", "pytorch_lightning.", "lightning_fabric.")
LIBRARY_FOLDERS = (os.path.dirname(os.path.dirname(__file__)), sysconfig.get_paths()["stdlib"], "<")


class LoaderSite:
    """One loader as the script's author thinks of it, such as the training loader."""

    def __init__(self, number: int, kind: str, ordinal: int, origin: object, where: str) -> None:
        self.number, self.kind, self.origin, self.where = number, kind, origin, where
        self.key = f"{kind}#{ordinal}"
        self.loaders: weakref.WeakSet[Any] = weakref.WeakSet()
        self.dataset_id = 0
        self.ends_at_length: bool | None = None

    def __str__(self) -> str:
        return f"loader {self.number}, built at {self.where}"

    def is_named(self, name: str) -> bool:
        return name == str(self.number) or f"/{self.where.split()[0]}".endswith(f"/{name}")


class LoaderRegistry:
    def __init__(self) -> None:
        self.sites: list[LoaderSite] = []

    def of(self, loader: Any) -> LoaderSite | None:
        return next((site for site in self.sites if loader in site.loaders), None)

    def add(self, loader: Any) -> LoaderSite:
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
        origin = (lines, kind, length_of(dataset))
        site = next((site for site in self.sites if site.origin == origin), None)
        if frames[0].f_globals.get("__name__", "").startswith(REBUILDERS):
            inner = id(dataset), id(getattr(dataset, "dataset", None))
            site = next((r for r in reversed(self.sites) if r.dataset_id in inner), None)
        if site is None:
            where = f"{_short(own[0].f_code.co_filename)}:{own[0].f_lineno}"
            ordinal = sum(other.kind == kind for other in self.sites)
            about = f"{where} ({type(dataset).__name__})"
            site = LoaderSite(len(self.sites) + 1, kind, ordinal, origin, about)
            self.sites.append(site)
        site.loaders.add(loader)
        if not frames[0].f_globals.get("__name__", "").startswith(REBUILDERS):
            site.dataset_id = id(dataset)
        return site

    def succeeds(self, loader: Any, site: LoaderSite) -> bool:
        """A loader on the same dataset takes over a site whose own loaders are gone."""
        if site.loaders or id(loader.dataset) != site.dataset_id:
            return False
        for other in self.sites:
            other.loaders.discard(loader)
        site.loaders.add(loader)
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
