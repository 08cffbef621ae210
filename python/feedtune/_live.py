"""Has the agent of `run --live` take over single loaders of this process."""

from __future__ import annotations

import functools
import itertools
import json
import os
import sys
from typing import Any

from feedtune_agent.live import listener
from feedtune_agent.live.steering import Steering
from feedtune_agent.protocol import LiveHook
from feedtune_agent.script.registry import LoaderSite
from feedtune_agent.script.saying import say

from ._binary import ask
from ._settings import configured, knobs_of

HOOK_VARIABLE = "_FEEDTUNE_HOOK"


class ChosenListener(listener.LiveListener):
    """It sees every loader, so that it knows a chosen one again when a trainer rebuilds it."""

    def __init__(self) -> None:
        super().__init__(LiveHook(mode="live", answers=[], loader="", job="", tuner=[]))
        self._hooks: dict[LoaderSite, LiveHook] = {}
        self._numbers = itertools.count()

    def choose(self, loader: Any, hook: LiveHook) -> None:
        for site, steering in list(self._steerings.items()):
            if steering is not None and not site.loaders:  # its cell has been run again
                steering.end()
                steering.hear_last_words()
                del self._steerings[site]
        # The ranks under one launcher share a tuner.
        owner = os.getppid() if "LOCAL_RANK" in os.environ else os.getpid()
        hook["job"] = f"{owner} {next(self._numbers)}"
        self._hooks[self._registry.add(loader)] = hook

    def _offer(self, site: LoaderSite, loader: Any) -> None:
        """An earlier study is only where the tuning starts."""

    def _steering_for(self, site: LoaderSite, loader: Any) -> Steering | None:
        if site not in self._hooks:
            return None
        self._hook, self._answers = self._hooks[site], self._hooks[site]["answers"]
        return super()._steering_for(site, loader)


@functools.cache
def _listener() -> ChosenListener:
    chosen = ChosenListener()
    listener.attach(chosen, unknown_classes=False)
    return chosen


def make_live(loader: Any, flags: list[str]) -> Any:
    knobs_of(loader)
    loader = configured(loader, {})
    if HOOK_VARIABLE in os.environ:  # the command has every loader in hand
        return loader
    is_script = hasattr(sys.modules["__main__"], "__file__")
    command = ["python", *(sys.argv if is_script else ["(interactive)"])]
    job = ask("run", "--live", "--attached=", *flags, "--", *command)
    for note in job["Notes"] or ():
        say(note)
    variables = dict(variable.split("=", 1) for variable in job["Environment"])
    _listener().choose(loader, json.loads(variables[HOOK_VARIABLE]))
    return loader
