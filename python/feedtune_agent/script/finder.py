"""Decides which of a script's loaders feeds its work."""

from __future__ import annotations

import re
import sys
import time
from collections import Counter, deque
from typing import NamedTuple

from .. import loaders
from ..loaders.data import length_of
from ..source import names_in_running_files
from .registry import LoaderRegistry, LoaderSite

# The loader of the latest batch gets a credit at each optimizer step. Validation earns none.
CREDITS_NEEDED = 3
LEAST_BATCHES = 3
HOPELESS_STEPS = 30
KEPT_TIMES = 257
# A loader whose first batch takes this long is taken at its first credit, if no other is read.
SLOW_SECONDS = 2


class Patience(NamedTuple):
    """Ranks must decide at the same batch, so only a lone process goes by the clock."""

    seconds: float
    batches: int


# How long a loader must deliver, with no optimizer step, before it counts as the job's work.
WITH_OPTIMIZER, IF_IT_MAY_TRAIN, OTHERWISE = Patience(180, 2048), Patience(30, 256), Patience(2, 16)
TRAINING_WORDS = re.compile(r"optim|^(fit|train|backward)$")


class Finder:
    def __init__(self, registry: LoaderRegistry, name: str, key: str) -> None:
        """`name` is the user's choice, and `key` the loader that an earlier start has found."""
        self._registry, self._name, self._key = registry, name, key
        self.chosen: LoaderSite | None = None
        self.has_optimizer = self.is_alone = False
        self.steps = 0
        self.batches: Counter[LoaderSite] = Counter()
        self.first_waits: dict[LoaderSite | None, float] = {}
        self._credits: Counter[LoaderSite] = Counter()
        # How many steps each loader has delivered in.
        self._appearances: Counter[LoaderSite] = Counter()
        self._in_this_step: Counter[LoaderSite] = Counter()
        self._latest: LoaderSite | None = None
        self._first_at: dict[LoaderSite, float] = {}
        self._times: dict[LoaderSite, deque[float]] = {}
        self._step_sizes: deque[int] = deque([1], maxlen=3)
        self._may_train: bool | None = None

    def is_wanted(self, site: LoaderSite) -> bool:
        return site.key == self._key if self._key else site.is_named(self._name)

    def may_choose(self, site: LoaderSite) -> bool:
        return self.is_wanted(site) or not (self._key or self._name)

    def joins_every_step(self, site: LoaderSite) -> bool:
        """Such a loader is part of the step, and no pause in the training."""
        return self._appearances[site] >= CREDITS_NEEDED

    def step_batches(self) -> int:
        """The batches of one optimizer step. An epoch's last step may have fewer."""
        return max(self._step_sizes)

    def batch_seconds(self) -> float:
        """A rough guess from the chosen loader's latest step."""
        times = self._times[self.chosen] if self.chosen in self._times else deque([0.0])
        count = min(self.step_batches(), len(times) - 1)
        return (
            (times[-1] - times[-1 - count]) / count
            if count
            else self.first_waits.get(self.chosen, 0)
        )

    def seconds_since_first(self, site: LoaderSite) -> float:
        now = time.perf_counter()
        return now - self._first_at.get(site, now)

    def delivered(self, site: LoaderSite, loader: object) -> None:
        self._latest = site
        self._in_this_step[site] += 1
        if self.chosen is not None:
            return
        now = time.perf_counter()
        self.batches[site] += 1
        self._first_at.setdefault(site, now)
        self._times.setdefault(site, deque(maxlen=KEPT_TIMES)).append(now)
        if not self.steps and site is self.busiest():  # its batches stand for the steps
            self._appearances.update(self._in_this_step.keys())
            self._in_this_step = Counter([site])
        if self._key or self._name:
            is_due = self.batches[site] >= min(
                LEAST_BATCHES, (length_of(loader) or sys.maxsize) - 1
            )
            self.chosen = site if is_due and self.is_wanted(site) else None
        elif not self.steps and site is self.busiest() and self._has_waited(site, loader, now):
            self.chosen = site

    def busiest(self) -> LoaderSite | None:
        """A wrapper of a class that we do not know yields to the DataLoader inside it."""
        sites = [site for site, count in self.batches.items() if count >= LEAST_BATCHES]
        return max(sites, key=lambda site: (site.is_known, self.batches[site]), default=None)

    def _has_waited(self, site: LoaderSite, loader: object, now: float) -> bool:
        """A pass for statistics, or a first validation, may come before the training."""
        if self._may_train is None:
            is_jax = "jax" in sys.modules and "keras" not in sys.modules  # its steps are not seen
            self._may_train = not is_jax and any(
                map(TRAINING_WORDS.search, names_in_running_files())
            )
        others_shuffle = any(other.shuffles for other in self._registry.sites)
        patience = OTHERWISE
        if self.has_optimizer:
            patience = WITH_OPTIMIZER
        elif self._may_train or (
            others_shuffle and not loaders.adapter_for(loader).shuffles(loader)
        ):
            patience = IF_IT_MAY_TRAIN
        if self.is_alone:
            return now - self._first_at[site] >= patience.seconds
        return self.batches[site] >= patience.batches

    def stepped(self) -> None:
        if not self.steps and self.chosen is None:
            self._appearances.clear()
        self.steps += 1
        counts, self._in_this_step = self._in_this_step, Counter()
        leader = self.chosen or self._inside_latest(counts)
        if leader is None or leader not in counts:
            return
        is_slow = self.first_waits.get(leader, 0) >= SLOW_SECONDS
        is_plain = self.is_alone and is_slow and len(self.batches) == 1
        if (
            self.steps > 1 or is_plain
        ):  # before the first, the loader may have been read for other ends
            self._step_sizes.append(counts[leader])
        if self.chosen is None:
            self._appearances.update(counts.keys())
            self._credits[leader] += 1
            has_earned = is_plain or self._credits[leader] == CREDITS_NEEDED
            if has_earned and not (self._key or self._name):
                self.chosen = leader

    def _inside_latest(self, counts: Counter[LoaderSite]) -> LoaderSite | None:
        if self._latest is None or self._latest.is_known:
            return self._latest
        inner = [site for site in reversed(counts) if site.is_known]
        # A wrapper that reads ahead leaves steps in which the DataLoader inside delivers nothing.
        is_wrapper = any(site.is_known for site in self._credits)
        return inner[0] if inner else None if is_wrapper else self._latest

    def is_hopeless(self) -> bool:
        if self.chosen is not None or self.steps != HOPELESS_STEPS:
            return False
        if self._name or self._key:
            return not any(map(self.is_wanted, self._registry.sites))
        return not self._credits
