"""Finds a script's training loader, and hands its epochs to the runner."""

from __future__ import annotations

import hashlib
import os
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any, Callable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import get_worker_info

from .. import loaders
from ..channel import Channel
from ..errors import failure
from ..loaders.data import identity_of, length_of
from ..measure.sharding import ShardingWatch
from ..patching import after_import, wrap
from ..protocol import Config, Found, TuneHook
from ..sameness.check import SamenessCheck
from ..sameness.loop_changes import LoopChanges
from .registry import LoaderRegistry, LoaderSite
from .runner import ScriptRunner

# The loader of the latest batch gets a credit at each optimizer step. Validation earns none.
CREDITS_NEEDED = 3
HOPELESS_STEPS = 30
# Until the training loader is known, each loader that is read may be it.
MOST_SNAPSHOTS = 4
OTHER_WAYS = "Tune a factory instead, or give the command placeholders such as {workers}."


class Observer:
    def __init__(self, config: TuneHook, sharding: ShardingWatch) -> None:
        self.config = config
        self.registry = LoaderRegistry()
        self.sharding = sharding
        self.data: dict[LoaderSite, Config] = {}
        self.credits: Counter[LoaderSite] = Counter()
        # How many steps each loader has delivered in. One that delivers in all is no pause.
        self.appearances: Counter[LoaderSite] = Counter()
        self.in_this_step: set[LoaderSite] = set()
        self.latest: LoaderSite | None = None
        self.steps = 0
        self.step_times: list[float] = []
        self.training: LoaderSite | None = None
        self.snapshots: dict[LoaderSite, SamenessCheck] = {}
        self.runner: ScriptRunner | None = None
        self.loop_thread = threading.main_thread().ident
        self.fetching = False

    def built(self, construct: Callable[..., None], loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        site = self.registry.add(loader)
        if site not in self.data:
            self.data[site] = identity_of(loader.dataset)
            if os.environ.get("LOCAL_RANK", "0") == "0":
                with open(os.path.join(self.config["dir"], "loaders"), "a") as notes:
                    notes.write(f"  {site}\n")
            if self.config["loader"] and site.is_named(self.config["loader"]):
                self.training = self.training or site

    def iterated(self, iterate: Callable[[Any], Any], loader: Any) -> Any:
        if self.runner is not None and self.runner.surveying:
            return iterate(loader)
        if self.training is not None:
            self.registry.succeeds(loader, self.training)
        site = self.registry.of(loader)
        if site is None or get_worker_info() is not None:
            return iterate(loader)
        self.uses(site)
        if self.runner is None:
            self._keep_snapshot(site, loader, iterate)
        elif site is self.training:
            self.runner.epoch_edge(loader, is_start=True)
        return EpochIterator(self, site, loader, iterate)

    def _keep_snapshot(self, site: LoaderSite, loader: Any, iterate: Callable[[Any], Any]) -> None:
        def build(config: Config) -> Any:
            return loaders.adapter_for(loader).configured(loader, config)

        if site not in self.snapshots and self.training in (None, site):
            if len(self.snapshots) == MOST_SNAPSHOTS:  # the oldest has had its chance
                self.snapshots.pop(next(iter(self.snapshots))).close()
            self.snapshots[site] = SamenessCheck(build, iterate)

    def uses(self, site: LoaderSite) -> None:
        if site is not self.training and self.appearances[site] < CREDITS_NEEDED:
            self._interrupted()

    def _interrupted(self) -> None:
        """What another thread or the dataset does keeps no loop from training."""
        if threading.get_ident() == self.loop_thread and not self.fetching:
            self.pause()

    def pause(self) -> None:
        if self.runner is not None:
            self.runner.pause()

    def saving(self, save: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._interrupted()
        return save(*args, **kwargs)

    def stepped(self, *_: Any) -> None:
        self.loop_thread = threading.get_ident()
        if self.runner is not None:
            self.runner.stepped()
        if self.training is not None:
            return
        self.steps += 1
        self.step_times.append(time.perf_counter())
        self.appearances.update(self.in_this_step)
        if self.latest in self.in_this_step and self.latest is not None:
            self.credits[self.latest] += 1
            if self.credits[self.latest] == CREDITS_NEEDED and not self.config["loader"]:
                self.training = self.latest
        self.in_this_step.clear()
        if self.steps == HOPELESS_STEPS and (self.config["loader"] or not self.credits):
            self._give_up()

    def _give_up(self) -> None:
        wanted = self.config["loader"]
        problem = f"built no loader {wanted}" if wanted else "took no batch from a DataLoader"
        channel = Channel.connect(self.config["dir"])
        channel.send(
            failure(
                f"in its first {HOPELESS_STEPS} steps the script {problem}",
                "Give --loader a number or a FILE:LINE." if wanted else OTHER_WAYS,
                "".join(f"It built {site}\n" for site in self.registry.sites),
            )
        )
        channel.receive()  # feedtune ends this process

    def runner_for(self, loader: Any, iterate: Callable[[Any], Any]) -> ScriptRunner:
        if self.runner is None:
            channel = Channel.connect(self.config["dir"])
            ranks = torch.distributed.get_world_size() if _is_distributed() else 1
            if ranks > int(os.environ.get("LOCAL_WORLD_SIZE", ranks)):
                channel.send(failure("it runs on several nodes", "Tune on one."))
            sameness = self.snapshots.pop(self.training, None) if self.training else None
            while self.snapshots:
                self.snapshots.popitem()[1].close()
            changes = LoopChanges(Path(self.config["dir"], "loop-changes"))
            self.runner = ScriptRunner(channel, iterate, self.sharding, sameness, changes)
            self.runner.announce(self._describe(loader, ranks), ranks)
        return self.runner

    def _describe(self, loader: Any, ranks: int) -> Found:
        assert self.training is not None
        file = os.path.abspath(getattr(sys.modules["__main__"], "__file__", ""))
        times = self.step_times
        step = times[-1] - times[-2] if len(times) > 1 else 0
        return {
            "key": self.training.key,
            "where": str(self.training),
            "others": [str(site) for site in self.registry.sites if site is not self.training][:8],
            "settings": loaders.adapter_for(loader).knobs(loader),
            "ranks": ranks,
            "unsharded": self.sharding.is_blind(loader),
            "has_gpu": torch.cuda.is_available(),
            "epoch_seconds": step * (length_of(loader) or 0),
            "file": file,
            "digest": _digest(Path(file)),
            "data": self.data[self.training],
            "versions": loaders.versions(),
        }


class EpochIterator:
    """What the script iterates. It ends where the loader's own would, as schedulers expect."""

    def __init__(
        self, observer: Observer, site: LoaderSite, loader: Any, iterate: Callable[[Any], Any]
    ) -> None:
        self._observer, self._site, self._loader, self._iterate = observer, site, loader, iterate
        self._inner = None if site is observer.training else iterate(loader)
        self._length = length_of(loader)
        self._adapter = loaders.adapter_for(loader)
        self._delivered = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __iter__(self) -> EpochIterator:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        observer = self._observer
        if self._site is not observer.training:
            assert self._inner is not None
            observer.uses(self._site)
            batch = next(self._inner)
            observer.latest = self._site
            observer.in_this_step.add(self._site)
        elif self._delivered == self._length and self._ends_here():
            raise StopIteration
        else:
            self._inner = None  # its own workers would take cores
            self._adapter.stop_workers(self._loader)
            runner = observer.runner_for(self._loader, self._iterate)
            observer.fetching = True
            try:
                batch = runner.fetch(self._loader, ends_with_data=self._length is None)
            finally:
                observer.fetching = False
        self._delivered += 1
        return batch

    def _ends_here(self) -> bool:
        self._observer.pause()
        if self._site.ends_at_length is None:  # asking takes a pass over the sampler
            self._site.ends_at_length = self._adapter.ends_at_length(self._loader)
        if self._site.ends_at_length and self._observer.runner is not None:
            self._observer.runner.epoch_edge(self._loader, is_start=False)
        return self._site.ends_at_length


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


def install(config: TuneHook, sharding: ShardingWatch) -> None:
    observer = Observer(config, sharding)
    loaders.intercept(observer.built, observer.iterated)
    wrap(torch, "save", observer.saving)
    after_import("safetensors.torch", lambda module: wrap(module, "save_file", observer.saving))
    register_optimizer_step_post_hook(observer.stepped)
