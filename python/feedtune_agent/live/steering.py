"""Holds what the tuner wants of one of the job's loaders, over all its epochs."""

from __future__ import annotations

import os
from typing import Any

from .. import knobs
from ..loaders.data import identity_of
from ..measure import payload
from ..protocol import Check, Config, Ended, Hello, Kept, LiveEvent, LiveHook, Lost, Settings
from ..script import describing, nodes
from ..script.finder import Finder
from ..script.registry import LoaderRegistry, LoaderSite
from ..script.saying import say, say_on_any_rank
from . import side_check
from .crew import TORCH
from .descriptors import Descriptors, open_files
from .link import Link
from .meter import Meter

# A job that has ended waits this long for the tuner's last line.
FAREWELL_SECONDS = 1


def settings_of(config: Config) -> Settings:
    workers = config["workers"]
    names = knobs.OFF if workers else ["fetch_threads"]
    added = {
        name: config[name] for name in names if config.get(name, knobs.OFF[name]) != knobs.OFF[name]
    }
    return Settings(workers=workers, prefetch=config["prefetch"] if workers else 2, added=added)


class Steering:
    def __init__(
        self, hook: LiveHook, registry: LoaderRegistry, site: LoaderSite, loader: Any
    ) -> None:
        self._hook, self._registry, self.site = hook, registry, site
        self.own = settings_of(TORCH.knobs(loader))
        self.wanted = self.fallback = self.own
        self.is_in_turn = self.is_kept = self.is_introduced = False
        self.meter = Meter(self.send)
        # The job's own workers would share these too. What the dataset opens later is its reader's.
        self._shared_files = set(open_files())
        self._link: Link | None = None
        self._unsent: list[LiveEvent] = []
        self._check: side_check.SideCheck | None = None
        self._last_draws: object = None
        self._repeats = 0

    def descriptors(self) -> Descriptors:
        return Descriptors(self._shared_files)

    def repeats_of(self, draws: object) -> int:
        """How many epochs in a row have begun with these before."""
        self._repeats = self._repeats + 1 if draws == self._last_draws else 0
        self._last_draws = draws
        return self._repeats

    def introduce(self, loader: Any, batch: Any, epoch_batches: int) -> None:
        self.is_introduced = True
        found = describing.found(
            self.site,
            loader,
            self._registry,
            identity_of(loader.dataset),
            Finder(self._registry, "", ""),
        )
        found["stepless"] = False
        weight = payload.weigh(batch)
        try:
            self._link = Link(self._hook)
        except OSError as error:
            say(f"warning: its tuner cannot start, so the job keeps its settings: {error}")
            return
        hello = Hello(
            event="hello",
            pid=os.getpid(),
            rank=nodes.rank(),
            found=found,
            settings=self.wanted,
            stream=TORCH.is_stream(loader),
            epoch_batches=epoch_batches,
            batch_bytes=round(weight["shared_bytes"] + weight["private_bytes"]),
            tensor_bytes=round(weight["tensor_bytes"]),
            tensors=round(weight["tensors"]),
        )
        for event in (hello, *self._unsent):
            self._link.send(event)

    def send(self, event: LiveEvent) -> None:
        if self._link is not None:
            self._link.send(event)
        elif event["event"] != "report":
            self._unsent = [*self._unsent[-3:], event]

    def listen(self, loader: Any) -> None:
        if self._check is not None and self._check.has_ended():
            self._check = None
        link = self._link
        if link is None or not link.is_open:
            return
        for command in link.commands():
            if command["op"] == "say":
                say_on_any_rank(command["text"])
            elif command["op"] == "check":
                self._start_check(link, loader, command)
            elif not self.is_kept:
                self.wanted, self.fallback = command["settings"], command["fallback"]
                self.is_in_turn = command["in_turn"]
        if not link.is_open:
            say(f"its tuner has ended, so {self.site} goes on as it is")

    def _start_check(self, link: Link, loader: Any, check: Check) -> None:
        command = side_check.command_for(self.own, check)
        try:
            self._check = side_check.SideCheck(
                loader, command, link.socket.fileno(), self._shared_files
            )
        except OSError as error:
            self.keep(self.wanted, f"the check of the same training cannot start: {error}")

    def keep(self, settings: Settings, reason: str) -> None:
        if not self.is_kept:
            self.send(Kept(event="kept", settings=settings, reason=reason))
        self.wanted, self.is_kept, self.is_in_turn = settings, True, False

    def fall_back(self, lost: Settings, to_own: bool) -> None:
        self.fallback = self.own if to_own or lost == self.fallback else self.fallback
        self.wanted, self.is_in_turn = self.fallback, False

    def blame(self, lost: Settings, cause: str) -> None:
        self.send(Lost(event="lost", settings=lost, fallback=self.wanted, cause=cause))

    def end(self) -> None:
        if self._link is not None and self._link.is_open:
            self.meter.flush()
            self._link.send(Ended(event="ended"))

    def hear_last_words(self) -> None:
        for command in self._link.commands(FAREWELL_SECONDS) if self._link else ():
            if command["op"] == "say":
                say_on_any_rank(command["text"])
