"""Watches a script's loaders, and hands the one that feeds its work to the runner."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import multiprocessing
import os
import threading
import time
from pathlib import Path
from typing import Any, Callable, NoReturn

from .. import loaders
from ..channel import Channel
from ..errors import UsageError
from ..loaders import dispatched
from ..loaders.data import identity_of, length_of
from ..loaders.hooks import Iterate
from ..measure.sharding import ShardingWatch
from ..protocol import Config, Failed, TuneHook
from ..sameness import forks
from ..sameness.check import SamenessCheck
from ..sameness.loop_changes import LoopChanges
from . import describing, nodes, steps
from .account import Accountant
from .finder import HOPELESS_STEPS, Finder
from .registry import LoaderRegistry, LoaderSite
from .runner import ScriptRunner

# Until the training loader is known, each loader that is read may be it.
MOST_SNAPSHOTS = 4


class Observer:
    measures = True

    def __init__(self, config: TuneHook, sharding: ShardingWatch) -> None:
        self.config, self.sharding = config, sharding
        self.registry = LoaderRegistry()
        self.finder = Finder(self.registry, config["loader"], config["key"])
        is_first = os.environ.get("LOCAL_RANK", "0") == "0"
        self.accountant = Accountant(self._file("account") if is_first else None)
        self.data: dict[LoaderSite, Config] = {}
        self.snapshots: dict[LoaderSite, SamenessCheck] = {}
        self.runner: ScriptRunner | None = None
        self.loop_thread = threading.main_thread().ident
        self.fetching = False

    def _file(self, name: str) -> str:
        return os.path.join(self.config["dir"], name)

    def _is_elsewhere(self) -> bool:
        """Whether this is a loader's worker, or feedtune's own reading of a copy."""
        is_worker = multiprocessing.current_process().daemon or forks.is_copy()
        return is_worker or (self.runner is not None and self.runner.surveying)

    def built(self, loader: Any) -> None:
        if self.registry.of(loader) is not None or self._is_elsewhere():
            return
        site = self.registry.add(loader)
        if site not in self.data:
            self.data[site] = identity_of(loaders.adapter_for(loader).dataset(loader))
            if os.environ.get("LOCAL_RANK", "0") == "0":
                with open(self._file("loaders"), "a") as notes:
                    notes.write(f"  {site}\n")

    def resuming(self, loader: Any, workers: int) -> None:
        adapter = loaders.adapter_for(loader)
        if workers != adapter.knobs(loader)["workers"]:  # `feedtune run` has saved that state
            adapter.change(loader, {"workers": workers})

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
            self._keep_snapshot(site, loader, iterate)
        elif site is self.finder.chosen:
            self.runner.epoch_edge(loader, is_start=True)
        return EpochIterator(self, site, loader, iterate)

    def _keep_snapshot(self, site: LoaderSite, loader: Any, iterate: Iterate) -> None:
        def build(config: Config) -> Any:
            return loaders.adapter_for(loader).configured(loader, config)

        is_candidate = self.finder.chosen in (None, site) and self.finder.may_choose(site)
        if site not in self.snapshots and is_candidate:
            if len(self.snapshots) == MOST_SNAPSHOTS:  # the oldest has had its chance
                self.snapshots.pop(next(iter(self.snapshots))).close()
            self.snapshots[site] = SamenessCheck(build, iterate)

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
        sameness = self.snapshots.pop(site, None)
        while self.snapshots:
            self.snapshots.popitem()[1].close()
        self._open_account(site, loader)
        changes = LoopChanges(Path(self._file("loop-changes")))
        channel = Channel.connect(self.config["dir"])
        self.runner = ScriptRunner(channel, iterate, self.sharding, sameness, changes)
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


class PassObserver(Observer):
    """Stops the script once it has a validation loader, and serves trials of its passes."""

    def built(self, loader: Any) -> None:
        super().built(loader)
        site, side = self.registry.of(loader), self.config["side"]
        if site is not None and side is not None and site.key == side["training_key"]:
            with contextlib.suppress(UsageError):  # that only gets the script here sooner
                loaders.adapter_for(loader).change(loader, side["training_config"])

    def iterated(self, iterate: Iterate, loader: Any) -> Any:
        site = None if self._is_elsewhere() else self.registry.of(loader)
        if site is None:
            return iterate(loader)
        if self.finder.is_wanted(site):
            self._serve(site, loader, iterate)
        for wanted in filter(self.finder.is_wanted, self.registry.sites):
            for built in list(wanted.loaders)[:1]:
                self._serve(wanted, built, iter)
        return iterate(loader)

    def _is_elsewhere(self) -> bool:
        return self.runner is not None or super()._is_elsewhere()

    def stepped(self) -> None:
        """The loader may be built many steps from now."""

    def _serve(self, site: LoaderSite, loader: Any, iterate: Iterate) -> NoReturn:
        assert self.config["side"] is not None
        most = self.config["side"]["batches"]

        def one_pass(twin: Any) -> Any:
            return itertools.islice(iterate(twin), most) if most else iterate(twin)

        self.accountant = Accountant(None)
        self._keep_snapshot(site, loader, iterate)
        runner = self.runner_for(site, loader, one_pass)
        while True:
            try:
                runner.fetch(loader, ends_with_data=False)
            except Exception as error:
                runner.fail(error, "the loader")


class EpochIterator:
    """What the script iterates. It ends where the loader's own would, as schedulers expect."""

    def __init__(self, observer: Observer, site: LoaderSite, loader: Any, iterate: Iterate) -> None:
        self._observer, self._site, self._loader, self._iterate = observer, site, loader, iterate
        self._adapter = loaders.adapter_for(loader)
        self._length = length_of(loader)
        self._delivered, self._is_retired = 0, False
        if site is observer.finder.chosen:
            self._retire()
        else:
            began = time.perf_counter()
            self._inner: Any = iterate(loader)
            observer.accountant.reading(site, loader).waited(time.perf_counter() - began)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __iter__(self) -> EpochIterator:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._site is not self._observer.finder.chosen:
            batch = self._own_batch()
        elif self._delivered == self._length and self._ends_here():
            raise StopIteration
        else:
            batch = self._trials_batch()
        self._delivered += 1
        if not self._observer.fetching:  # or else it is a part of another loader's dataset
            self._observer.finder.delivered(self._site, self._loader)
        return batch

    def _own_batch(self) -> Any:
        observer = self._observer
        observer.uses(self._site)
        if not observer.is_in_loop():
            return next(self._inner)
        reading = observer.accountant.reading(self._site, self._loader)
        reading.asked()
        began, observer.fetching = time.perf_counter(), self._site.is_known
        try:
            batch = next(self._inner)
        finally:
            observer.fetching = False
            reading.waited(time.perf_counter() - began)
        reading.delivered(self._loader, batch)
        observer.finder.first_waits.setdefault(self._site, time.perf_counter() - began)
        return batch

    def _trials_batch(self) -> Any:
        observer = self._observer
        if not self._is_retired:
            self._retire()
        runner = observer.runner_for(self._site, self._loader, self._iterate)
        observer.fetching = threading.get_ident() == observer.loop_thread
        try:
            return runner.fetch(self._loader, ends_with_data=self._length is None)
        finally:
            observer.fetching = False

    def _retire(self) -> None:
        """Its own workers would take cores."""
        self._adapter.close(vars(self).pop("_inner", None))
        self._inner, self._is_retired = self._adapter.retire(self._loader, self._iterate), True

    def _ends_here(self) -> bool:
        self._observer.pause()
        if self._site.ends_at_length is None:  # asking takes a pass over the sampler
            self._site.ends_at_length = self._adapter.ends_at_length(self._loader)
        if self._site.ends_at_length and self._observer.runner is not None:
            self._observer.accountant.epochs += 1
            self._observer.runner.epoch_edge(self._loader, is_start=False)
        return self._site.ends_at_length


def install(config: TuneHook, sharding: ShardingWatch) -> None:
    observer = (PassObserver if config["side"] else Observer)(config, sharding)
    loaders.intercept(observer, unknown_classes=True)
    steps.intercept(observer.stepped, observer.has_optimizer, observer.saving)
    nodes.on_joining(lambda store: nodes.introduce(store, config["dir"]))
    atexit.register(observer.exiting)
