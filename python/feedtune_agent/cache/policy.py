"""Decides, in a rank's main process, whether and how one loader uses the cache."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

from .. import failsafe, loaders
from ..apply.starving import Starving
from ..protocol import CacheOptions
from ..script.registry import LoaderSite
from ..script.saying import say, say_on_any_rank
from . import repeating, rows, samples, space
from .memo import Use

if TYPE_CHECKING:
    from ..apply.advice import Outcome

# A way of caching ends after this many passes in a row in which it has saved nothing.
MOST_PASSES_IN_VAIN = 3
# This many batches are traced at most, to find a draw.
MOST_SOUGHT = 2
# Looking work up costs time too. So it also ends if it takes over less than this share of the
# loading, in its first batches and seconds.
LEAST_SHARE, FIRST_BATCHES, FIRST_SECONDS = 0.1, 24, 1


class Caching:
    def __init__(self, site: LoaderSite, options: CacheOptions | None, loop: Starving) -> None:
        self._site, self._options, self._loop = site, options, loop
        self._space: space.Space | None = None
        self._is_over = not (options and options["bytes"])
        # Whether whole samples may be cached, for all that is known.
        self._has_samples = True
        # It says why they are not, if that is known.
        self.obstacle, self._has_drawn, self._sought = "", False, 0
        self.imports: dict[str, None] = {}
        self._passes = self.passes_in_vain = 0
        # Whether it is known to pay, so that no wait has to show that.
        self.is_wanted = False
        self.takes_rows = self.was_on = self._may_repeat = self._is_said = False
        self._first_rate, self._has_enough = 0.0, False
        # Its first batches, their seconds, and those of them that were stored or spared.
        self._first: tuple[float, ...] = 0, 0, 0
        self._clear()

    def _clear(self) -> None:
        self._batches, self._saved, self._loading, self._kinds = 0, 0.0, 0.0, set[str]()

    def use(self) -> Use | None:
        return Use(self._space.handle, self._has_samples) if self._space else None

    def is_of_samples(self) -> bool:
        return self._space is not None and self._has_samples

    def watches_draws(self) -> bool:
        return self._has_samples and not self._is_over

    def seeks_draw(self) -> bool:
        """Whether the next batch should show which line keeps whole samples out of the cache."""
        is_due = (
            self._has_drawn and self.was_on and not self.obstacle and self._sought < MOST_SOUGHT
        )
        self._sought += is_due
        return is_due

    def pass_begun(self, loader: Any) -> None:
        if self._is_over:
            return
        self._clear()
        adapter = loaders.adapter_for(loader)
        has_repeats = self._passes > 0 or adapter.repeats_samples(loader)
        self._may_repeat = has_repeats or repeating.may_repeat()
        self._is_over = self.takes_rows = adapter.fetches_in_pytorch and rows.are_read_by(loader)
        is_indexed = not adapter.is_stream(loader)
        self._has_samples &= is_indexed and samples.loads_one_by_one(adapter.dataset(loader))
        if self.is_wanted and not (self._space or self._is_over):
            self._turn_on()

    def delivered(self, outcome: Outcome) -> None:
        self.obstacle = self.obstacle or outcome.cache.obstacle
        self._has_drawn |= outcome.has_drawn
        if self._is_over:
            return
        if self.is_of_samples():
            self.obstacle = self.obstacle or outcome.failure
        tally, self._batches = outcome.cache, self._loop.batches
        self._turn_on_if_starved()
        self._saved += tally.saved
        self._loading += outcome.cpu[0] or outcome.seconds
        self._kinds |= tally.kinds
        self.imports.update(dict.fromkeys(outcome.imports))
        if outcome.has_drawn or tally.is_unrepeatable:
            self.end_samples()
        if self._space:
            self._space.check()
            self._judge_first_batches(outcome)
        if tally.mismatch:
            say_on_any_rank(
                f"warning: the cache is off, since one of its {tally.mismatch} differed from a"
                f" fresh load in {self._site}. Loading has state that feedtune cannot read, so"
                " samples since the last audit may have differed too"
            )
            self.end()

    def _judge_first_batches(self, outcome: Outcome) -> None:
        tally = outcome.cache
        if tally.was_used and not self._has_enough:
            new = 1, outcome.cpu[0] or outcome.seconds, tally.stored + tally.saved
            batches, loading, taken = self._first = tuple(map(operator.add, self._first, new))
            if batches >= FIRST_BATCHES and loading > FIRST_SECONDS:
                self._has_enough = taken > LEAST_SHARE * loading or self._is_full()
                if not self._has_enough:
                    self.end_samples() if self._has_samples else self.end()

    def _is_full(self) -> bool:
        """What it has stored of this loader then shows only in the next pass."""
        used, most = self._space.usage() if self._space else (0, 0)
        return used > most / 2 and self._first[2] > 0

    def _turn_on(self) -> None:
        assert self._options is not None
        try:
            self._space = space.join(self, self._options)
        except OSError as error:
            if failsafe.is_the_jobs(error):
                raise
            self._is_over = True
            return
        self.was_on = True
        self.passes_in_vain = -1  # only a part of this pass fills it

    def _turn_on_if_starved(self) -> None:
        if self._loop.is_starved() and self._may_repeat and not self._space:
            self._turn_on()

    def pass_ended(self) -> None:
        if self.takes_rows and not self._is_said and self._loop.is_starved():
            self._is_said = True
            say(f"fetching each batch of {self._site} with one indexing operation")
        if self._is_over or not self._batches:
            return
        self._passes += 1
        self._turn_on_if_starved()
        rate = self._batches / (self._loop.delivered_at - self._loop.began)
        self._first_rate, self._batches = self._first_rate or rate, 0
        if not self._space:
            return
        self.passes_in_vain = 0 if self._has_saved() else self.passes_in_vain + 1
        if self._has_saved() and not self._is_said and rate > self._first_rate:
            self._announce(rate / self._first_rate)
        elif self.passes_in_vain >= MOST_PASSES_IN_VAIN:
            self.end_samples() if self._has_samples else self.end()

    def _has_saved(self) -> bool:
        """Hits on a slow disk may take longer than the work, and a few do not pay for the rest."""
        return self._saved > LEAST_SHARE / 2 * self._loading

    def _announce(self, gain: float) -> None:
        assert self._space is not None
        self._is_said, (used, most) = True, self._space.usage()
        say(
            f"caching {' and '.join(sorted(self._kinds))} for {self._site}: {_size(used)} of"
            f" {_size(most)}, and {gain:.1f}x the first epoch's rate in epoch {self._passes}"
        )

    def end_samples(self) -> None:
        if self._has_samples:
            self._has_samples, self.passes_in_vain, self._has_enough = False, 0, False
            self._first = 0, 0, 0

    def end(self) -> None:
        self._space, self._is_over = None, True
        space.leave(self)


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{math.ceil(count / 2**20)} MiB"
