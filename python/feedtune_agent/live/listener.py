"""Takes over each DataLoader of the job whose workers can change while it is read."""

from __future__ import annotations

import atexit
import multiprocessing
import os
import sys
import weakref
from typing import Any

from .. import loaders
from ..loaders.hooks import Iterate
from ..loaders.pytorch import TorchAdapter
from ..loaders.repeating import RepeatingAdapter
from ..loaders.threaded import ThreadedAdapter
from ..protocol import LiveHook
from ..sameness import forks
from ..script.apply import Applier
from ..script.registry import LoaderSite
from ..script.saying import say
from . import crew
from .epoch import LiveEpoch
from .loader import LiveLoader
from .steering import Steering, settings_of

# A plain copy of the loader would lack a subclass's own version of these.
COPIED_METHODS = ("_get_iterator", "_index_sampler", "_auto_collation")


def obstacle_of(loader: Any) -> str:
    """Says why a loader's workers cannot change while the job runs, or is ""."""
    adapter = loaders.adapter_for(loader)
    if adapter.state_fixes_workers:
        return "its checkpoints hold its worker count"
    data: Any = sys.modules.get("torch.utils.data")
    if type(adapter) not in (TorchAdapter, ThreadedAdapter, RepeatingAdapter) or any(
        getattr(type(loader), name, None) is not getattr(data.DataLoader, name)
        for name in COPIED_METHODS
    ):
        return f"the class {type(loader).__name__} runs its workers in a way of its own"
    if isinstance(loader.dataset, data.IterDataPipe):
        return "its DataPipe draws a seed that all ranks share"
    return "" if getattr(loader, "in_order", True) else "it delivers out of order"


class LiveListener(Applier):
    """A loader with an obstacle gets an earlier study's answer as under `run`, and keeps that."""

    def __init__(self, hook: LiveHook) -> None:
        super().__init__(hook["answers"])
        self._hook = hook
        self._obstacles: set[str] = set()
        self._steerings: dict[LoaderSite, Steering | None] = {}
        self._live: weakref.WeakKeyDictionary[Any, LiveLoader] = weakref.WeakKeyDictionary()

    def _offer(self, site: LoaderSite, loader: Any) -> None:
        answers = (answer for answer in self._answers if answer["found"]["key"] == site.key)
        if obstacle_of(loader) or any(a["config"].get("in_order") is False for a in answers):
            super()._offer(site, loader)

    def iterated(self, iterate: Iterate, loader: Any) -> Any:
        site = self._registry.of(loader)
        is_elsewhere = multiprocessing.current_process().daemon or forks.is_copy()
        if site is None or is_elsewhere:
            return iterate(loader)
        if site not in self._steerings:
            self._steerings[site] = self._steering_for(site, loader)
        steering = self._steerings[site]
        if steering is None or obstacle_of(loader):
            return super().iterated(iterate, loader)
        if steering.own != settings_of(crew.TORCH.knobs(loader)):  # the job has chosen anew
            return iterate(loader)
        if loader not in self._live:
            is_endless = isinstance(loaders.adapter_for(loader), RepeatingAdapter)
            self._live[loader] = LiveLoader(steering, loader, is_endless)
        return LiveEpoch(self._live[loader], loader)

    def _steering_for(self, site: LoaderSite, loader: Any) -> Steering | None:
        if self._hook["loader"] and not site.is_named(self._hook["loader"]):
            return None
        if obstacle := obstacle_of(loader):
            remedy = "`feedtune tune` can tune it beforehand"
            if obstacle not in self._obstacles:  # some jobs have a new loader for each epoch
                say(f"{site}, is not tuned live, since {obstacle}; {remedy}")
            self._obstacles.add(obstacle)
            return None
        steering = Steering(self._hook, self._registry, site, loader)
        for answer in self._answers:
            if answer["found"]["key"] == site.key:
                offered = crew.TORCH.further_knobs(loader).keys() | steering.own.keys()
                config = {knob: v for knob, v in answer["config"].items() if knob in offered}
                steering.wanted = settings_of({**steering.own, **config})
        return steering

    def exiting(self) -> None:
        if os.getpid() != self._pid:
            return
        steerings = list(filter(None, self._steerings.values()))
        for steering in steerings:
            steering.end()
        for steering in steerings:
            steering.hear_last_words()
        if (
            self._hook["loader"]
            and self._registry.sites
            and not any(site.is_named(self._hook["loader"]) for site in self._registry.sites)
        ):
            built = "; ".join(map(str, self._registry.sites))
            say(f"warning: nothing was tuned, since --loader names none of these: {built}")


def install(hook: LiveHook) -> None:
    attach(LiveListener(hook), any(answer["found"]["unknown_class"] for answer in hook["answers"]))


def attach(listener: LiveListener, unknown_classes: bool) -> None:
    loaders.intercept(listener, unknown_classes)
    crew.forgive_deaths()
    atexit.register(listener.exiting)
