"""Decides, in a rank's main process, whether and how one loader uses the cache."""

from __future__ import annotations

import math
import os
import time
from typing import TYPE_CHECKING, Any

from .. import failsafe, loaders
from ..protocol import CacheOptions
from ..script.registry import LoaderSite
from ..script.saying import say, say_on_any_rank
from . import repeating, rows, samples
from .memo import Use
from .space import Space

if TYPE_CHECKING:
    from ..apply.advice import Outcome

# A loop that waits for this share of the time gets the cache. The share is of its latest seconds,
# and of the second number at least.
STARVED_SHARE, LATEST_SECONDS, LEAST_SECONDS = 0.1, 30, 1
# A way of caching ends after this many passes in a row in which it has saved nothing.
MOST_PASSES_IN_VAIN = 3

_space: Space | None = None
_users: set[int] = set()


class Caching:
    def __init__(self, site: LoaderSite, options: CacheOptions | None) -> None:
        self._site, self._options = site, options
        self.is_on, self._is_over = False, not (options and options["bytes"])
        # Whether whole samples may be cached, for all that is known.
        self._has_samples = True
        self.imports: dict[str, None] = {}
        self._passes = self._passes_in_vain = 0
        # Whether it is known to pay, so that no wait has to show that.
        self.is_wanted = False
        self.takes_rows = self.was_on = self._may_repeat = self._is_said = False
        self._wait = self._seconds = self._first_rate = 0.0
        self._clear()

    def _clear(self) -> None:
        self._began = self._asked = self._delivered = time.perf_counter()
        self._batches, self._saved, self._start, self._kinds = 0, 0.0, 0.0, set[str]()

    def use(self) -> Use | None:
        return Use(_space.handle, self._has_samples) if self.is_on and _space else None

    def is_of_samples(self) -> bool:
        return self.is_on and self._has_samples

    def watches_draws(self) -> bool:
        return self._has_samples and not self._is_over

    def bytes_used(self) -> int:
        return _space.usage()[0] if self.is_on and _space else 0

    def pass_begun(self, loader: Any) -> None:
        if self._is_over:
            return
        self.pass_ended()
        self._clear()
        self._may_repeat = self._passes > 0 or repeating.may_repeat()
        self.takes_rows = rows.are_read_by(loader)
        self._is_over = self.takes_rows or bool(loaders.adapter_for(loader).is_stream(loader))
        self._has_samples &= samples.loads_one_by_one(loader.dataset)
        if self.is_wanted and not (self.is_on or self._is_over):
            self._turn_on()

    def asked(self) -> None:
        self._asked = time.perf_counter()

    def delivered(self, outcome: Outcome) -> None:
        if self._is_over:
            return
        now, tally = time.perf_counter(), outcome.cache
        # What a ready batch takes to arrive is no wait that the cache could end.
        wait = min(now - self._asked, outcome.seconds)
        if self._batches:
            self._count(wait, now - self._delivered)
        else:
            self._start = wait
        self._batches, self._delivered = self._batches + 1, now
        self._saved += tally.saved
        self._kinds |= tally.kinds
        self.imports.update(dict.fromkeys(outcome.imports))
        if outcome.has_drawn or tally.is_unrepeatable:
            self.end_samples()
        if self.is_on and _space:
            _space.check()
        if tally.mismatch:
            say_on_any_rank(
                f"warning: the cache is off, since one of its {tally.mismatch} differed from a"
                f" fresh load in {self._site}. Loading has state that feedtune cannot read, so"
                " samples since the last audit may have differed too"
            )
            _users.clear()
            self.end()

    def _count(self, wait: float, seconds: float) -> None:
        kept = math.exp(-seconds / LATEST_SECONDS)
        self._wait, self._seconds = kept * self._wait + wait, kept * self._seconds + seconds
        is_starved = self._wait > STARVED_SHARE * max(LEAST_SECONDS, self._seconds)
        if is_starved and self._may_repeat and not self.is_on:
            self._turn_on()

    def _turn_on(self) -> None:
        global _space
        assert self._options is not None
        try:
            _space = _space or Space(self._options)
            _space.resize(self._options["bytes"])
        except OSError as error:
            if failsafe.is_the_jobs(error):
                raise
            self._is_over = True
            return
        self.is_on = self.was_on = True
        self._passes_in_vain = -1  # only a part of this pass fills it
        _users.add(id(self))

    def pass_ended(self) -> None:
        if self._is_over or not self._batches:
            return
        self._passes += 1
        self._count(self._start, self._start)
        rate = self._batches / (self._delivered - self._began)
        self._first_rate, self._batches = self._first_rate or rate, 0
        if not self.is_on:
            return
        self._passes_in_vain = 0 if self._has_saved() else self._passes_in_vain + 1
        if self._has_saved() and not self._is_said and rate > self._first_rate:
            self._announce(rate / self._first_rate)
        elif self._passes_in_vain >= MOST_PASSES_IN_VAIN:
            self.end_samples() if self._has_samples else self.end()

    def _has_saved(self) -> bool:
        """Hits on a slow disk may take longer than the work."""
        return self._saved > 0

    def _announce(self, gain: float) -> None:
        assert _space is not None
        self._is_said, (used, most) = True, _space.usage()
        say(
            f"caching {' and '.join(sorted(self._kinds))} for {self._site}: {_size(used)} of"
            f" {_size(most)}, and {gain:.1f}x the first epoch's rate in epoch {self._passes}"
        )

    def end_samples(self) -> None:
        if self._has_samples:
            self._has_samples, self._passes_in_vain = False, 0

    def freeze(self) -> None:
        """The cache keeps what it has, as a full one does."""
        if _space is not None:
            _space.resize(max(1, _space.usage()[0]))

    def end(self) -> None:
        self.is_on, self._is_over = False, True
        _users.discard(id(self))
        if _space is not None and not _users:
            _space.resize(0)


def empty() -> int:
    """Returns how many bytes the cache can then take in its fastest tier."""
    if _space is None:
        return 0
    for bound in (0, _space.bound):
        _space.resize(bound)
    return next(filter(None, map(_space.store.word, range(len(_space.store.tiers)))), 0)


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{math.ceil(count / 2**20)} MiB"


def _forget() -> None:
    """Only the ranks' main processes keep the files alive."""
    global _space
    if _space is not None:
        _space.forget()
    _space = None
    _users.clear()


os.register_at_fork(after_in_child=_forget)
