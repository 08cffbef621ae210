"""Has the agent of `run --live` take over single loaders of this process."""

from __future__ import annotations

import functools
import itertools
import json
import os
import sys
from typing import Any

from feedtune_agent import failsafe
from feedtune_agent.apply.listener import obstacle_of
from feedtune_agent.apply.tuning import Tuning
from feedtune_agent.live import figures
from feedtune_agent.live.client import FAREWELL_SECONDS, ControlClient
from feedtune_agent.live.listener import LiveListener
from feedtune_agent.protocol import CacheOptions, LiveHook, Settings
from feedtune_agent.script.registry import LoaderSite
from feedtune_agent.script.saying import say

from ._binary import BINARY, ask
from ._settings import configured, knobs_of

HOOK_VARIABLE = "_FEEDTUNE_HOOK"
MOST_DEPTH = 256


class ChosenListener(LiveListener):
    """It sees every loader, so that it knows a chosen one again when a trainer rebuilds it."""

    def __init__(self) -> None:
        cache = _cache_options(0, 0)
        super().__init__(
            LiveHook(
                mode="live",
                answers=[],
                loader="",
                job="",
                tuner=[],
                watches=False,
                logs=False,
                exact=False,
                cache=cache,
            )
        )
        self._hooks: dict[LoaderSite, LiveHook] = {}
        self._cached: dict[LoaderSite, CacheOptions] = {}
        self._numbers = itertools.count()

    def cache(self, loader: Any, size: int, depth: int) -> None:
        """The loader keeps its settings, and has no tuner."""
        self._cached[self._registry.add(loader)] = _cache_options(size, depth)

    def choose(self, loader: Any, hook: LiveHook) -> None:
        for site, client in list(self._tunings.items()):
            if (
                isinstance(client, ControlClient) and not site.loaders
            ):  # its cell has been run again
                client.end(FAREWELL_SECONDS)
                del self._tunings[site]
        owner = _owner()
        hook["job"], hook["cache"]["job"] = f"{owner} {next(self._numbers)}", str(owner)
        site = self._registry.add(loader)
        self._hooks[site] = hook
        self._offer(site, loader)

    def _is_named(self, site: LoaderSite) -> bool:
        return site in self._hooks

    def _new_tuning(self, site: LoaderSite, loader: Any, own: Settings) -> Tuning | None:
        if site in self._cached and site not in self._hooks:
            return Tuning(site, own, own, True, self._cached[site])
        if site in self._hooks:
            self._hook, self._answers = self._hooks[site], self._hooks[site]["answers"]
        return super()._new_tuning(site, loader, own)

    def exiting(self) -> None:
        ControlClient.end_all()


def _cache_options(size: int, depth: int) -> CacheOptions:
    return CacheOptions(
        bytes=size,
        folder="",
        in_memory=True,
        job=str(_owner()),
        fetcher=[BINARY, "fetcher"],
        read_ahead_files=depth,
    )


def _owner() -> int:
    """The ranks under one launcher share a tuner and a cache."""
    return os.getppid() if "LOCAL_RANK" in os.environ else os.getpid()


@functools.cache
def _listener() -> ChosenListener:
    chosen = ChosenListener()
    chosen.attach(unknown_classes=False)
    return chosen


def _is_disabled() -> bool:
    return os.environ.get("FEEDTUNE_DISABLE", "").lower() not in ("", "0", "false")


def add_cache(loader: Any, size: int, read_ahead_files: int = MOST_DEPTH) -> None:
    """It is turned on once the loader keeps a loop waiting, as under `feedtune run`."""
    if size and not (_is_disabled() or HOOK_VARIABLE in os.environ or obstacle_of(loader)):
        failsafe.safely(lambda: _listener().cache(loader, size, read_ahead_files))


def make_live(loader: Any, flags: list[str]) -> Any:
    if _is_disabled():
        getattr(loader, "__dict__", {}).setdefault(figures.ATTRIBUTE, {})
        return loader
    knobs_of(loader)
    loader = configured(loader, {})
    vars(loader)[figures.ATTRIBUTE] = {}
    if HOOK_VARIABLE in os.environ:  # the command has every loader in hand
        return loader
    is_script = hasattr(sys.modules["__main__"], "__file__")
    command = ["python", *(sys.argv if is_script else ["(interactive)"])]
    try:
        job = ask("run", "--live", "--attached=", *flags, "--", *command)
    except OSError as error:  # a mistake in the arguments is the caller's, and this is not
        say(
            f"warning: the loader keeps its settings, since feedtune cannot start: {error.strerror}"
        )
    else:
        failsafe.safely(_choose, loader, job)
    return loader


def _choose(loader: Any, job: dict[str, Any]) -> None:
    for note in job["Notes"] or ():
        say(note)
    variables = dict(variable.split("=", 1) for variable in job["Environment"] or ())
    if HOOK_VARIABLE in variables:
        _listener().choose(loader, json.loads(variables[HOOK_VARIABLE]))
