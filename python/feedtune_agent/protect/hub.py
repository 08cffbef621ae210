"""Lets a probe read from the Hugging Face hub, and stops every other call."""

from __future__ import annotations

import re
from typing import Any, Callable

from ..patching import after_import, wrap

READS = re.compile(
    r"(list|get|search|fetch|inspect|parse|read|download|verify|resolve|wait_for)_\w+"
    r"|\w+_(info|exists|download)|whoami|auth_check"
    r"|run_as_future"  # it only runs another call
)


class Discarded(str):
    """Stands for whatever the hub would have answered: a URL, a commit or a future."""

    def __getattr__(self, name: str) -> Discarded:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Discarded:
        return self


def _discard(*_: Any, **__: Any) -> Discarded:
    return Discarded("feedtune/discarded")


def _sync(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """It reads when it copies from a bucket to a local folder."""
    import inspect  # here, since it would slow the start of every Python

    target = inspect.signature(original).bind(*args, **kwargs).arguments.get("dest")
    is_download = target is not None and not str(target).startswith("hf://")
    return original(*args, **kwargs) if is_download else _discard()


def _guard_calls(hf_api: Any) -> None:
    for name, member in list(vars(hf_api.HfApi).items()):
        if callable(member) and not name.startswith("_") and not READS.fullmatch(name):
            for owner in (hf_api.HfApi, hf_api):  # the module's functions are bound already
                wrap(owner, name, _sync if name == "sync_bucket" else _discard)


def install() -> None:
    after_import("huggingface_hub.hf_api", _guard_calls)
