"""`feedtune run --live`: has the node's tuner steer each of the job's DataLoaders."""

from __future__ import annotations

import functools
from typing import Any

from .. import loaders
from ..apply import unvalidated
from ..apply.listener import Applier, obstacle_of
from ..apply.tuning import Tuning
from ..protocol import LiveHook, Settings
from ..script import unseen
from ..script.registry import LoaderSite
from ..script.saying import say
from .client import ControlClient
from .trackers import Trackers


@functools.cache
def _log_to_trackers() -> None:
    Trackers(ControlClient.latest_figures).install()


class LiveListener(Applier):
    def __init__(self, hook: LiveHook) -> None:
        super().__init__(hook["answers"], hook["exact"], hook["cache"])
        self._hook = hook
        self._offered: set[LoaderSite] = set()

    def _is_named(self, site: LoaderSite) -> bool:
        return not self._hook["loader"] or site.is_named(self._hook["loader"])

    def _offer(self, site: LoaderSite, loader: Any) -> None:
        """A loader with an obstacle gets an earlier study's answer as under `run`."""
        adapter, answer = loaders.adapter_for(loader), self._fitting_answer(site, loader)
        if adapter.can_validate(loader) or not self._is_named(site):
            return
        is_first = site not in self._offered  # some jobs have a new loader for each epoch
        self._offered.add(site)
        if is_first and not adapter.is_known:
            unseen.saw_loader()
            what = "watched" if self._hook["watches"] else "tuned live"
            say(f"{site} is not {what}, since {obstacle_of(loader)}; try `feedtune tune` first")
        if answer is not None and answer["checked"]:
            unvalidated.apply(answer, site, loader, self._is_exact, is_first)

    def _new_tuning(self, site: LoaderSite, loader: Any, own: Settings) -> Tuning | None:
        unseen.saw_loader()
        if not self._is_named(site):
            return None
        if self._hook["logs"]:
            _log_to_trackers()
        return ControlClient(self._hook, self._registry, site, own, self._wanted(site, loader, own))

    def exiting(self) -> None:
        ControlClient.end_all()
        sites = self._registry.sites
        if sites and not any(map(self._is_named, sites)):
            built = "; ".join(map(str, sites))
            say(f"warning: nothing was tuned, since --loader names none of these: {built}")


def install(hook: LiveHook) -> None:
    LiveListener(hook).attach(any(answer["found"]["unknown_class"] for answer in hook["answers"]))
