"""Tells a script's loaders apart, although it and its libraries rebuild them."""

from __future__ import annotations

import os
import sys
import weakref
from collections import Counter
from types import FrameType
from typing import Any

from .. import loaders
from ..loaders.data import length_of
from ..source import OUR_FOLDER, is_library, module_of, stack
from .cut_passes import CutPasses

# These rebuild the user's loader around the same dataset.
REBUILDERS = ("accelerate.", "lightning.", "pytorch_lightning.", "lightning_fabric.", "keras.")


class LoaderSite:
    """One loader as the script's author thinks of it, such as the training loader."""

    def __init__(self, number: int, kind: str, ordinal: int, where: str) -> None:
        self.number, self.kind, self.where = number, kind, where
        self.key = f"{kind}#{ordinal}"
        self.loaders: weakref.WeakSet[Any] = weakref.WeakSet()
        self.data_kind, self.dataset_id = "", 0
        self.is_known, self.shuffles = True, False
        # The packages whose functions were running when it was first built.
        self.libraries: set[str] = set()
        self.ends_at_length: bool | None = None
        self.passes = CutPasses()

    def __str__(self) -> str:
        return f"loader {self.number} at {self.where}"

    def is_named(self, name: str) -> bool:
        return name == str(self.number) or f"/{self.where.split()[0]}".endswith(f"/{name}")


class LoaderRegistry:
    def __init__(self) -> None:
        self.sites: list[LoaderSite] = []
        # A job may have a loader for each of thousands of files.
        self._by_origin: dict[object, LoaderSite] = {}
        self._by_loader: weakref.WeakKeyDictionary[Any, LoaderSite] = weakref.WeakKeyDictionary()
        self._kinds: Counter[str] = Counter()

    def of(self, loader: Any) -> LoaderSite | None:
        return self._by_loader.get(loader)

    def add(self, loader: Any) -> LoaderSite:
        """Call this from the loader's constructor."""
        adapter = loaders.adapter_for(loader)
        frames = _callers(loader)
        own = [frame for frame in frames if not is_library(frame.f_code.co_filename)] or frames
        dataset, words = adapter.dataset(loader), adapter.kind(loader)
        code = own[0].f_code
        kind = ":".join([os.path.basename(code.co_filename), code.co_name, *words])
        lines = tuple((frame.f_code, frame.f_lineno) for frame in [frames[0], *own[:2]])
        origin = (lines, kind, length_of(dataset))
        site = self._by_origin.get(origin)
        is_rebuilt = module_of(frames[0]).startswith(REBUILDERS) and not adapter.is_seen_when_read
        if is_rebuilt:
            site = self._original_of(dataset, frames)
        if site is None:
            ordinal = self._kinds[kind]
            self._kinds[kind] += 1
            is_command = os.path.dirname(code.co_filename) == os.path.dirname(sys.executable)
            place = frames[0] if is_command else own[0]  # an installed command has no line to show
            where = f"{_short(place.f_code.co_filename)}:{place.f_lineno} ({words[0]})"
            site = LoaderSite(len(self.sites) + 1, kind, ordinal, where)
            site.is_known, site.shuffles = adapter.is_known, adapter.shuffles(loader)
            site.data_kind = words[0]
            site.libraries = {module_of(frame).partition(".")[0] for frame in frames}
            self.sites.append(site)
            self._by_origin.setdefault(origin, site)
        site.loaders.add(loader)
        self._by_loader[loader] = site
        if not is_rebuilt and not adapter.is_seen_when_read:
            site.dataset_id = id(dataset)
        return site

    def _original_of(self, dataset: Any, frames: list[FrameType]) -> LoaderSite | None:
        """Of several loaders on one dataset, it is the one that the rebuilder has in hand."""
        inner = id(dataset), id(getattr(dataset, "dataset", None))
        sites = [site for site in self.sites if site.dataset_id in inner]
        if len(sites) > 1:
            owners = {id(loader): site for site in sites for loader in site.loaders}
            for frame in frames:
                if not module_of(frame).startswith(REBUILDERS):
                    break
                for value in frame.f_locals.values():
                    if id(value) in owners:
                        return owners[id(value)]
        return sites[-1] if sites else None

    def succeeds(self, loader: Any, site: LoaderSite) -> bool:
        """A loader on the same dataset takes over a site whose own loaders are gone."""
        if site.loaders or id(loaders.adapter_for(loader).dataset(loader)) != site.dataset_id:
            return False
        for other in self.sites:
            other.loaders.discard(loader)
        site.loaders.add(loader)
        self._by_loader[loader] = site
        return True


def _callers(loader: Any) -> list[FrameType]:
    frames: list[FrameType] = []
    for frame in stack():
        code = frame.f_code
        if code.co_filename.startswith(OUR_FOLDER):
            continue
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount and not frames else None
        if first is not loader:  # a subclass's constructor is not the place
            frames.append(frame)
    return frames


def _short(file: str) -> str:
    relative = os.path.relpath(file)
    return file.rpartition("-packages/")[2] if relative.startswith("..") else relative
