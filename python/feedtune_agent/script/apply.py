"""`feedtune run`: changes the tuned loaders, and has the job train as it would have."""

from __future__ import annotations

import atexit
import functools
import json
import os
import weakref
from typing import Any

from .. import loaders
from ..errors import UsageError
from ..loaders.data import identity_of
from ..loaders.hooks import Iterate
from ..protocol import Answer, Config, RunHook
from . import nodes
from .registry import LoaderRegistry, LoaderSite
from .saying import say
from .watching import WatchedEpoch, WatchedLoader


class TunedLoader:
    """One answer, for all the loaders that the job builds at its site."""

    def __init__(self, answer: Answer) -> None:
        self.found, self.config = answer["found"], answer["config"]
        self.site: LoaderSite | None = None
        self.own: Config = {}
        self._watched: weakref.WeakKeyDictionary[Any, WatchedLoader] = weakref.WeakKeyDictionary()
        self._say_once = functools.cache(say)

    def adopt(self, site: LoaderSite, loader: Any) -> None:
        if self.site is None:
            self.site, self.own = site, loaders.adapter_for(loader).knobs(loader)
            say(f"applying the settings to {site}")
            self._warn_of_changes(loader)
        self.change(loader)

    def iterate(self, iterate: Iterate, loader: Any) -> Any:
        if loader not in self._watched:
            epochs = loaders.adapter_for(loader).epochs(loader, self.own, iterate)
            if epochs is None:
                return iterate(loader)  # it draws as before, and hides nothing more
            self._watched[loader] = WatchedLoader(self.own, epochs, self._say_once, self._give_up)
        return WatchedEpoch(self._watched[loader], loader)

    def resume(self, loader: Any, workers: int) -> None:
        if workers != self.config.get("workers", workers):
            say(f"the saved state needs {workers} workers, so the loader keeps that count")
            self.config = {**self.config, "workers": workers}
            self.change(loader)

    def _give_up(self, loader: Any) -> None:
        self.config = {**self.config, "workers": self.own["workers"], "persistent_workers": False}
        self.change(loader)

    def change(self, loader: Any) -> None:
        adapter = loaders.adapter_for(loader)
        adapter.keep_draws(loader, self.own)
        try:
            adapter.change(loader, self.config)
        except UsageError as error:  # the job matters more than its batch size
            say(f"warning: the batch size stays as it is, since {error}")

    def _warn_of_changes(self, loader: Any) -> None:
        for what, then, now in (
            ("a library", self.found["versions"], loaders.versions()),
            (
                "the data",
                self.found["data"],
                identity_of(loaders.adapter_for(loader).dataset(loader)),
            ),
        ):
            for name in then.keys() & now.keys():
                if then[name] != now[name]:
                    say(
                        f"warning: {what} has changed since the study: {name} was {then[name]}"
                        f" and is {now[name]}; tune again"
                    )


class Applier:
    measures = False

    def __init__(self, answers: list[Answer]) -> None:
        self._registry = LoaderRegistry()
        self._answers = answers
        self._tuned = [TunedLoader(answer) for answer in answers]
        self._pid = os.getpid()

    def built(self, loader: Any) -> None:
        if self._registry.of(loader) is None:
            self._offer(self._registry.add(loader), loader)

    def _offer(self, site: LoaderSite, loader: Any) -> None:
        for tuned in self._tuned:
            if site.key == tuned.found["key"]:
                tuned.adopt(site, loader)

    def _tuned_of(self, loader: Any) -> TunedLoader | None:
        return next((t for t in self._tuned if t.site and loader in t.site.loaders), None)

    def iterated(self, iterate: Iterate, loader: Any) -> Any:
        for first in self._tuned[:1]:  # a validation loader on the training data succeeds no other
            if (
                first.site
                and not self._tuned_of(loader)
                and self._registry.succeeds(loader, first.site)
            ):
                first.change(loader)
        tuned = self._tuned_of(loader)
        return iterate(loader) if tuned is None else tuned.iterate(iterate, loader)

    def resuming(self, loader: Any, workers: int) -> None:
        tuned = self._tuned_of(loader)
        if tuned is not None:
            tuned.resume(loader, workers)

    def share(self, store: Any) -> None:
        """Only one node need have the study. The others take its answers."""
        if self._answers:
            store.compare_set("answers", "", json.dumps(self._answers))
        if not nodes.await_all(store):
            say("warning: some nodes run without feedtune, and keep their own settings")
        if not self._answers and store.compare_set("answers", "", "[]") != b"[]":
            self._tuned = [TunedLoader(answer) for answer in json.loads(store.get("answers"))]
            for site in self._registry.sites:
                for loader in list(site.loaders):
                    self._offer(site, loader)

    def exiting(self) -> None:
        """A validation loader may just not have been needed."""
        for first in self._tuned[:1]:
            if first.site is None and self._registry.sites and os.getpid() == self._pid:
                say(f"warning: the script no longer builds {first.found['where']}; tune again")


def install(hook: RunHook) -> None:
    applier = Applier(hook["answers"])
    is_unknown = any(answer["found"]["unknown_class"] for answer in hook["answers"])
    loaders.intercept(applier, unknown_classes=is_unknown or not hook["answers"])
    if hook["shared"]:
        nodes.on_joining(applier.share)
    atexit.register(applier.exiting)
