"""Watches a script's loaders, and hands the one that feeds its work to the runner."""

from __future__ import annotations

import atexit
import hashlib
import multiprocessing
import os
import threading
from pathlib import Path
from typing import Any, Callable, NoReturn

from .. import loaders
from ..apply import forking, syscalls, unvalidated
from ..channel import Channel
from ..equivalence.evidence import Evidence, notes_in
from ..loaders import dispatched
from ..loaders.data import identity_of, length_of
from ..loaders.hooks import Iterate
from ..measure.sharding import ShardingWatch
from ..protocol import Config, Failed, TuneHook
from . import describing, nodes, steps
from .account import Accountant
from .epoch_iterator import EpochIterator
from .finder import HOPELESS_STEPS, Finder
from .registry import LoaderRegistry, LoaderSite
from .runner import ScriptRunner
from .saying import is_first_rank

# Until the training loader is known, each loader that is read may be it.
MOST_CANDIDATES = 4


class Observer:
    measures = True

    def __init__(self, config: TuneHook, sharding: ShardingWatch) -> None:
        self.config, self.sharding = config, sharding
        self.registry = LoaderRegistry()
        self.finder = Finder(self.registry, config["loader"], config["key"])
        self.accountant = Accountant(self._file("account"))
        self.data: dict[LoaderSite, Config] = {}
        self.evidence: dict[LoaderSite, Evidence] = {}
        self.runner: ScriptRunner | None = None
        self.loop_thread = threading.main_thread().ident
        self.fetching = False

    def _file(self, name: str) -> str:
        return os.path.join(self.config["dir"], name)

    def _is_elsewhere(self) -> bool:
        """Whether this is a loader's worker, or feedtune's own reading of a copy."""
        is_worker = multiprocessing.current_process().daemon or forking.is_fork
        return is_worker or (self.runner is not None and self.runner.surveying)

    def built(self, loader: Any) -> None:
        if self.registry.of(loader) is not None or self._is_elsewhere():
            return
        if loaders.adapter_for(loader).is_relay(loader):
            return
        site = self.registry.add(loader)
        if site not in self.data:
            self.data[site] = identity_of(loaders.adapter_for(loader).dataset(loader))
            if not loaders.adapter_for(loader).fetches_in_pytorch:
                self.data[site][unvalidated.CODE] = unvalidated.digest_of_code(loader)
            if is_first_rank():
                with open(self._file("loaders"), "a") as notes:
                    notes.write(f"  {site}\n")

    def iterated(self, iterate: Iterate, loader: Any) -> Any:
        if self._is_elsewhere():
            return iterate(loader)
        if self.finder.chosen is not None:
            self.registry.succeeds(loader, self.finder.chosen)
        site = self.registry.of(loader)
        if site is None:
            return iterate(loader)
        self.finder.is_alone = nodes.world_size() == 1
        self.uses(site)
        if self.runner is None:
            self._meet(site, loader)
        elif site is self.finder.chosen:
            self.runner.epoch_edge(is_start=True)
        elif syscalls.IS_KNOWN and self.is_in_loop() and not self.finder.joins_every_step(site):
            self.accountant.reading(site, loader).pass_begun(loader)
        return EpochIterator(self, site, loader, iterate)

    def loading(self, key: int, load: Callable[[], Any]) -> Any:
        return load()

    def _meet(self, site: LoaderSite, loader: Any) -> None:
        is_candidate = self.finder.chosen in (None, site) and self.finder.may_choose(site)
        if site not in self.evidence and is_candidate:
            if len(self.evidence) == MOST_CANDIDATES:  # the oldest has had its chance
                self.evidence.pop(next(iter(self.evidence))).close()
            self.evidence[site] = self._new_evidence(site)
            self.evidence[site].meet(loader, getattr(loader, "num_workers", 0))

    def _new_evidence(self, site: LoaderSite) -> Evidence:
        name = hashlib.sha256(site.key.encode(errors="replace")).hexdigest()[:16]
        return Evidence(notes_in(self.config["dir"], name), self.sharding, has_loop=True)

    def uses(self, site: LoaderSite) -> None:
        if site is not self.finder.chosen and not self.finder.joins_every_step(site):
            self._interrupted()

    def is_in_loop(self) -> bool:
        """What another thread or the dataset does keeps no loop from training."""
        return threading.get_ident() == self.loop_thread and not self.fetching

    def _interrupted(self) -> None:
        if self.is_in_loop():
            self.pause()

    def pause(self) -> None:
        if self.runner is not None:
            self.runner.pause()

    def saving(self, save: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._interrupted()
        return save(*args, **kwargs)

    def has_optimizer(self) -> None:
        self.finder.has_optimizer = True

    def stepped(self) -> None:
        self.loop_thread = threading.get_ident()
        self.finder.stepped()
        if self.runner is not None:
            self.runner.stepped(self.finder.step_batches())
        elif self.finder.is_hopeless() and nodes.rank() == 0:  # it may read for the other ranks
            self._refuse(describing.no_loader(self.config["loader"], HOPELESS_STEPS, self.registry))

    def _refuse(self, reason: Failed) -> NoReturn:
        channel = Channel.connect(self.config["dir"])
        channel.send(reason)
        while True:
            channel.receive()  # feedtune ends this process

    def exiting(self) -> None:
        """A script that has ended while we waited for a step is started again for this loader."""
        busiest = self.finder.busiest()
        if self.runner is None and busiest and not self.finder.steps and not self._is_elsewhere():
            Path(self._file("busiest")).write_text(busiest.key)

    def runner_for(self, site: LoaderSite, loader: Any, iterate: Iterate) -> ScriptRunner:
        if self.runner is not None:
            return self.runner
        adapter = loaders.adapter_for(loader)
        try:
            adapter.configured(loader, {})
        except Exception as error:
            self._refuse(describing.no_copy(loader, site, error))
        evidence = self.evidence.pop(site, None) or self._new_evidence(site)
        while self.evidence:
            self.evidence.popitem()[1].close()
        self._open_account(site, loader)
        channel = Channel.connect(self.config["dir"])
        self.runner = ScriptRunner(channel, iterate, self.sharding, evidence)
        self.runner.step_batches = self.finder.step_batches()
        self.runner.on_batch = self.accountant.trained
        found = describing.found(site, loader, self.registry, self.data[site], self.finder)
        found["unsharded"] = self.sharding.is_blind(loader)
        self.runner.announce(found, dispatched.readers(loader, nodes.world_size()))
        return self.runner

    def _open_account(self, training: LoaderSite, loader: Any) -> None:
        self.accountant.training = training
        self.accountant.epoch_batches = length_of(loader) or 0
        for site in self.registry.sites:
            for other in list(site.loaders)[:1]:
                self.accountant.reading(site, other)
            reading = self.accountant.readings.get(site)
            if reading is not None:
                reading.is_counted = not self.finder.joins_every_step(site)
                if (self.data[site], site.data_kind) == (self.data[training], training.data_kind):
                    reading.length = 0  # a look at the training data need not recur in each epoch

    def install(self) -> None:
        loaders.intercept(self, unknown_classes=True)
        steps.intercept(self.stepped, self.has_optimizer, self.saving)
        nodes.on_joining(lambda store: nodes.introduce(store, self.config["dir"]))
        atexit.register(self.exiting)
