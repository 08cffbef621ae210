"""Applies an answer to a loader that runs its own threads or processes, such as Grain's.

feedtune cannot stand between such a loader and its dataset. So the study's check is the only
evidence, and it counts only for the very code that it has checked.
"""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from .. import loaders
from ..protocol import Answer
from ..script.registry import LoaderSite
from ..script.saying import say
from .reach import Reach

CODE = "code"


def digest_of_code(loader: Any) -> str:
    """It covers each of the user's files whose functions the loader can reach."""
    roots = {"loader": type(loader), "dataset": loaders.adapter_for(loader).dataset(loader)}
    sources = filter(Path.is_file, map(Path, Reach(roots).sources))
    digests = sorted(hashlib.sha256(source.read_bytes()).digest() for source in sources)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def apply(answer: Answer, site: LoaderSite, loader: Any, is_exact: bool, is_first: bool) -> None:
    adapter, config = loaders.adapter_for(loader), dict(answer["config"])
    own, names = adapter.knobs(loader), adapter.keywords(loader)
    reason = ""
    if is_exact:
        reason = "--exact allows nothing else"
    elif not answer["checked"]:
        reason = "the study has not checked them"
    elif answer["found"]["data"].get(CODE) != digest_of_code(loader):
        reason = "its code is not what the study has checked; tune again"
    if reason:
        if is_first:
            say(f"{site} keeps its own settings: its batches cannot be validated, and {reason}")
        return
    workers = config.pop("workers", None) if adapter.state_fixes_workers else None
    adapter.change(loader, config)
    if is_first:
        say(f"applying the settings to {site} as the study checked them; no batch is validated")
    if is_first and workers not in (None, own.get("workers")):
        say(f"set {names['workers']}={workers} in the script yourself: checkpoints hold that count")
