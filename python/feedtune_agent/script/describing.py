"""Puts what was found in a script, or why nothing was, into a message for feedtune."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from .. import loaders
from ..errors import failure
from ..loaders.data import length_of
from ..protocol import Config, Failed, Found
from ..source import stack
from . import nodes, trainers
from .finder import Finder
from .registry import LoaderRegistry, LoaderSite

OTHER_WAYS = "Tune a factory instead, or give the command placeholders such as {workers}."
LOADER_NAME = re.compile(r"(?i)loader|batch|feed|pipeline|dataset|sequence")
MOST_OTHERS = 8


def found(
    site: LoaderSite, loader: Any, registry: LoaderRegistry, data: Config, finder: Finder
) -> Found:
    adapter, torch = loaders.adapter_for(loader), sys.modules.get("torch")
    file = Path(os.path.abspath(getattr(sys.modules["__main__"], "__file__", "")))
    return Found(
        key=site.key,
        where=str(site),
        others=[str(other) for other in registry.sites if other is not site][:MOST_OTHERS],
        stepless=not finder.steps,
        settings={**adapter.knobs(loader), **adapter.extra_knobs(loader)},
        least_workers=adapter.least_workers(loader),
        state_fixes_workers=adapter.state_fixes_workers,
        unknown_class="" if adapter.is_known else type(loader).__qualname__,
        trainer=trainers.trainer_of(
            site.libraries, adapter.knobs(loader), adapter.keywords(loader)
        ),
        ranks=nodes.world_size(),
        stream=bool(adapter.fetches_in_pytorch and adapter.is_stream(loader)),
        unsharded=False,
        has_gpu=torch is not None and torch.cuda.is_available(),
        epoch_seconds=finder.batch_seconds() * (site.passes.limit() or length_of(loader) or 0),
        cycle_seconds=finder.batch_seconds() * finder.step_batches(),
        trained_seconds=finder.seconds_since_first(site),
        file=str(file),
        digest=hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "",
        data=data,
        versions=loaders.versions(),
    )


def no_copy(loader: Any, site: LoaderSite, error: Exception) -> Failed:
    return failure(
        f"{site} is of the class {type(loader).__qualname__}, which cannot be copied:"
        f" {type(error).__name__}: {error}",
        f"Each trial needs a copy with other settings, so let the class be copied. {OTHER_WAYS}",
    )


def no_loader(wanted: str, steps: int, registry: LoaderRegistry) -> Failed:
    start = f"in its first {steps} steps the script"
    built = "".join(f"The script has {site}\n" for site in registry.sites)
    if wanted:
        remedy = "Give --loader a number or a FILE:LINE."
        return failure(f"{start} built no loader {wanted}", remedy, built)
    message, remedy = f"{start} took no batch from a DataLoader", OTHER_WAYS
    suspects = _classes_like_loaders()
    if suspects:
        message += (
            f"; it seems to read one of the class {' or '.join(suspects[:3])},"
            " in whose constructor feedtune found no number of workers to change"
        )
        remedy = f"Give that constructor a num_workers. {OTHER_WAYS}"
    return failure(message, remedy, built)


def _classes_like_loaders() -> list[str]:
    """Those of the variables in the running functions, the likeliest first."""
    found: dict[str, bool] = {}
    for frame in stack():
        for name, value in list(frame.f_locals.items()):
            kind = type(value)
            is_own = kind.__module__.partition(".")[0] not in ("builtins", "collections", "numpy")
            is_iterable = hasattr(kind, "__iter__") and not hasattr(kind, "shape")
            if is_own and is_iterable and LOADER_NAME.search(f"{name} {kind.__name__}"):
                found[kind.__qualname__] = "loader" in f"{name} {kind.__name__}".lower()
    return sorted(found, key=lambda name: not found[name])
