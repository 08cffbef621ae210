"""Lets a probe read from the Hugging Face hub, and stops every other call."""

from __future__ import annotations

import re
import sys
from typing import Any, Callable

from ..patching import after_import, wrap

READS = re.compile(
    r"(list|get|search|fetch|inspect|parse|read|download|verify|resolve|wait_for)_\w+"
    r"|\w+_(info|exists|download)|whoami|auth_check"
    r"|run_as_future"  # it only runs another call
)
# The hub takes these questions as a POST.
QUESTIONS = re.compile(r"/paths-info(/|$)|/api/validate-yaml$|/oauth/token$")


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


def _check_request(original: Callable[[Any], Any], request: Any) -> Any:
    """Stops what passes HfApi by, and any call whose name only sounds like a read."""
    endpoint = sys.modules["huggingface_hub.constants"].ENDPOINT
    reads = request.method in ("GET", "HEAD", "OPTIONS") or QUESTIONS.search(request.url.path)
    if not reads and str(request.url).startswith(f"{endpoint}/"):
        raise RuntimeError(
            f"feedtune stopped {request.method} {request.url.path}, since a probe must not change"
            " the hub; turn that call off while you tune"
        )
    return original(request)


def install() -> None:
    after_import("huggingface_hub.hf_api", _guard_calls)
    after_import(
        "huggingface_hub.utils._http",
        lambda module: wrap(module, "hf_request_event_hook", _check_request),
    )
