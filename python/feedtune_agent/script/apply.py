"""`feedtune run`: changes the tuned loader as it is built, and nothing in the training loop."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from typing import Any, Callable

from .. import loaders
from ..errors import UsageError
from ..loaders.data import identity_of
from ..protocol import Config, Found, RunHook
from .registry import LoaderRegistry, LoaderSite


class Applier:
    def __init__(self, found: Found, config: Config) -> None:
        self.found, self.config = found, config
        self.registry = LoaderRegistry()
        self.site: LoaderSite | None = None
        self.pid = os.getpid()

    def built(self, construct: Callable[..., None], loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        site = self.registry.add(loader)
        if site.key != self.found["key"]:
            return
        if self.site is None:
            self.site = site
            say(f"applying the settings to {site}")
            self._warn_of_changes(loader)
        self._change(loader)

    def iterated(self, iterate: Callable[[Any], Any], loader: Any) -> Any:
        if self.site is not None and self.registry.succeeds(loader, self.site):
            self._change(loader)
        return iterate(loader)

    def _change(self, loader: Any) -> None:
        try:
            loaders.adapter_for(loader).change(loader, self.config)
        except UsageError as error:  # the job matters more than its batch size
            say(f"warning: the batch size stays as it is, since {error}")

    def _warn_of_changes(self, loader: Any) -> None:
        for what, then, now in (
            ("a library", self.found["versions"], loaders.versions()),
            ("the data", self.found["data"], identity_of(loader.dataset)),
        ):
            for name in then.keys() & now.keys():
                if then[name] != now[name]:
                    say(
                        f"warning: {what} has changed since the study: {name} was {then[name]}"
                        f" and is {now[name]}; tune again"
                    )

    def exiting(self) -> None:
        if self.site is None and self.registry.sites and os.getpid() == self.pid:
            say(f"warning: the script no longer builds {self.found['where']}; tune again")


def say(text: str) -> None:
    if os.environ.get("LOCAL_RANK", "0") == "0":
        with contextlib.suppress(OSError):
            sys.stderr.write(f"feedtune: {text}\n")


def install(hook: RunHook) -> None:
    applier = Applier(hook["found"], hook["config"])
    loaders.intercept(applier.built, applier.iterated)
    atexit.register(applier.exiting)
