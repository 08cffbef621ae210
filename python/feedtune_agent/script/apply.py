"""`feedtune run`: changes the tuned loader, and has the job train as it would have."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import weakref
from typing import Any, Callable

from .. import loaders
from ..errors import UsageError
from ..loaders.data import identity_of
from ..protocol import Config, Found, RunHook
from .registry import LoaderRegistry, LoaderSite
from .watching import WatchedEpoch, WatchedLoader, keeps_workers


class Applier:
    def __init__(self, found: Found, config: Config) -> None:
        self.found, self.config = found, config
        self.registry = LoaderRegistry()
        self.site: LoaderSite | None = None
        self.own: Config = {}
        self.watched: weakref.WeakKeyDictionary[Any, WatchedLoader] = weakref.WeakKeyDictionary()
        self.say_once = functools.cache(say)
        self.pid = os.getpid()

    def built(self, construct: Callable[..., None], loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        site = self.registry.add(loader)
        if site.key != self.found["key"]:
            return
        if self.site is None:
            self.site, self.own = site, loaders.adapter_for(loader).knobs(loader)
            say(f"applying the settings to {site}")
            self._warn_of_changes(loader)
        self._change(loader)

    def iterated(self, iterate: Callable[[Any], Any], loader: Any) -> Any:
        if self.site is not None and self.registry.succeeds(loader, self.site):
            self._change(loader)
        if self.site is None or loader not in self.site.loaders:
            return iterate(loader)
        has_workers = loader.num_workers > 0
        own = self.own["workers"] > 0, keeps_workers(self.own)
        if (has_workers, has_workers and loader.persistent_workers) == own:
            return iterate(loader)  # it draws as before, and hides nothing more
        if loader not in self.watched:
            self.watched[loader] = WatchedLoader(self.own, iterate, self.say_once, self._give_up)
        return WatchedEpoch(self.watched[loader], loader)

    def _give_up(self, loader: Any) -> None:
        self.config = {**self.config, "workers": self.own["workers"], "persistent_workers": False}
        self._change(loader)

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
