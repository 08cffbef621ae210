"""What is wanted of one of the job's loaders, and how working ahead has gone, over all passes."""

from __future__ import annotations

import time
import weakref
from typing import Any

from .. import failsafe, knobs
from ..ahead.policy import ReadAhead
from ..cache.policy import Caching
from ..protocol import CacheOptions, Config, Settings
from ..script.registry import LoaderSite
from ..script.saying import say, say_on_any_rank
from . import headroom, short_passes
from .advice import Outcome
from .backoff import FORGIVEN_MISSES, Backoff
from .speculator import Speculator
from .starving import Starving
from .stream import StreamReader

# Audits take at most this share of the job's time.
AUDIT_SHARE = 0.01
MEMORY_CHECK_SECONDS = 1
# After this many batches in a row that drew a random number, the next is taken to draw too.
DRAWING_BATCHES = 4
PASS_ENDED = "its passes are too short to be worth the start of workers"
_said: set[str] = set()


def settings_of(config: Config) -> Settings:
    workers = config["workers"]
    names = knobs.OFF if workers else ["fetch_threads"]
    added = {n: config[n] for n in names if config.get(n, knobs.OFF[n]) != knobs.OFF[n]}
    return Settings(workers=workers, prefetch=config["prefetch"] if workers else 2, added=added)


class LoaderState:
    """What lasts as long as one loader does. It must not refer to the loader."""

    def __init__(self, is_exact: bool) -> None:
        self.speculator, self.stream = Speculator(is_main=True), StreamReader()
        self.lasting = short_passes.LastingPool()
        # The knobs under which it has passed an audit.
        self.proven: Config | None = None
        self.keeps_threads, self.longest = is_exact, 0.0


class Tuning:
    """Under `run` the settings stay as they are. A live job's tuner moves them."""

    def __init__(
        self,
        site: LoaderSite,
        own: Settings,
        wanted: Settings,
        is_exact: bool,
        cache: CacheOptions | None = None,
    ) -> None:
        self.site, self.own, self.wanted, self.is_exact = site, own, wanted, is_exact
        self.backoff, self.loop = Backoff(), Starving()
        self.caching, self.reading = (
            Caching(site, cache, self.loop),
            ReadAhead(site, cache, self.loop),
        )
        # It says why the loader has its own settings for the rest of the job, or is "".
        self.kept = ""
        # It says why the settings would not be safe without validation, as in the script itself.
        self.caveat = ""
        self._states: weakref.WeakKeyDictionary[Any, LoaderState] = weakref.WeakKeyDictionary()
        self._next_audit = self._next_memory_check = 0.0
        self._audit_seconds, self._steps, self._reason = 0.0, 0, ""
        self._failure, self._has_paid, self._drawing_batches = "", False, 0

    def state_of(self, loader: Any) -> LoaderState:
        if loader not in self._states:
            self._states[loader] = LoaderState(self.is_exact)
        return self._states[loader]

    def share_of(self, settings: Settings) -> tuple[int, Config]:
        """The workers for each process that the job loads in, and the knobs that act in them."""
        workers = -(-settings["workers"] // max(1, self.own["workers"]))
        # Without workers of its own the job has no trip to pack for, and ours always pack.
        direct = ("pack_tensors", "reuse_memory") if self.own["workers"] else ("pack_tensors",)
        is_deeper = settings["prefetch"] > self.own["prefetch"]
        is_more = settings["workers"] > self.own["workers"]
        added = {k: v for k, v in settings["added"].items() if k in knobs.OFF}
        added.pop("pack_tensors", None)
        if self.is_exact:  # another number of threads can round a sum differently
            added.pop("worker_threads", None)
        # Fewer workers only take turns, and lasting ones begin with the next pass.
        if settings["workers"] < self.own["workers"] or short_passes.KNOB in settings["added"]:
            return 0, {}
        return max(1, workers) * bool(is_more or is_deeper or added.keys() - direct), added

    def may_work_ahead(self) -> bool:
        if self.backoff.is_waiting():
            return False
        if self.backoff.saved and time.monotonic() > self._next_memory_check:
            self._next_memory_check = time.monotonic() + MEMORY_CHECK_SECONDS
            if lack := headroom.lack_of_memory(0):
                self.end_attempt(lack)
                return False
        return True

    def always_draws(self) -> bool:
        """Whether workers could deliver nothing, since draws must stay the plain job's."""
        return self.is_exact and self._drawing_batches >= DRAWING_BATCHES

    def takes_audit(self) -> bool:
        """Whether the next batch is to be loaded both ways."""
        now = time.monotonic()
        if not self._audit_seconds or now < self._next_audit:
            return False
        self._next_audit = now + self._audit_seconds / AUDIT_SHARE
        return True

    def begin_pass(self, loader: Any) -> None:
        self._count_pass()  # the job may have left it early
        self.loop.pass_begun()
        self.caching.pass_begun(loader)
        self.pass_begun(loader)

    def ask(self) -> None:
        self.loop.asked()
        self.asked()

    def end_pass(self) -> None:
        self._count_pass()
        self.pass_ended()

    def _count_pass(self) -> None:
        self.loop.pass_ended()
        self.caching.pass_ended()

    def note(self, outcome: Outcome, state: LoaderState) -> None:
        self._steps, state.longest = self._steps + 1, max(state.longest, outcome.seconds)
        self._drawing_batches = (self._drawing_batches + 1) * outcome.has_drawn
        self.loop.delivered(outcome.seconds)
        self.caching.delivered(outcome)
        self.caveat = self.caveat or outcome.caveat or outcome.failure
        if outcome.error:
            failsafe.stop(outcome.error)
        if outcome.draws_differ and "draws" not in _said:
            _said.add("draws")
            say(
                "random draws in loading are seeded for each batch, so they are not the plain"
                " job's; --exact keeps those"
            )
        if outcome.needs_threads:
            state.keeps_threads = True
        elif outcome.mismatch:
            self._report(outcome, state)
        elif outcome.audit is not None:
            state.proven = self.share_of(outcome.settings)[1]
            self._audit_seconds = max(outcome.audit, outcome.seconds)
            self._next_audit = time.monotonic() + self._audit_seconds / AUDIT_SHARE
        if outcome.attempt == self.backoff.attempt:
            self.backoff.cost += outcome.cost
            self.backoff.saved += outcome.saved
            if outcome.failure:
                self.end_attempt(outcome.failure)
            elif self._reason and self.backoff.has_paid():
                self._reason = ""
                self.paused("")

    def _report(self, outcome: Outcome, state: LoaderState) -> None:
        found = (
            f"a worker's {outcome.mismatch[0]} differed from the job's own at step {self._steps}"
        )
        knobs = self.share_of(outcome.settings)[1]
        if state.proven == knobs:
            say_on_any_rank(
                f"warning: {self.site} is no longer tuned, since {found}. Its dataset has state"
                " that feedtune cannot read, so batches since the last audit may have differed too"
            )
            self.keep(found, is_said=True)
            self.caching.end()
        elif knobs and outcome.settings == self.wanted:
            say(f"{self.site} goes without {', '.join(knobs)}, since {found}")
            self.drop_knobs(found)
        elif not knobs:
            self.keep(found)
            self.caching.end()

    def end_attempt(self, reason: str) -> None:
        self._has_paid |= self.backoff.has_paid()
        if self.backoff.misses >= FORGIVEN_MISSES and not self.backoff.has_paid():
            self.caching.end_samples()
        if self.wanted == self.own and self.caching.was_on:  # its workers were only for the cache
            self.backoff.end_attempt()
            return
        # A pass that ends is the least telling of reasons.
        self._failure = self._failure if reason == PASS_ENDED and self._failure else reason
        self.backoff.end_attempt()
        if self.backoff.misses > FORGIVEN_MISSES and not self._reason:
            self._reason = reason
            self.paused(reason)
            self._explain("gets no workers from feedtune for now")

    def explain_at_exit(self) -> None:
        """A short job may end before its failures have come to a line."""
        if self._failure and not (self._has_paid or self.backoff.has_paid() or self.kept):
            self._explain("got no workers from feedtune")

    def _explain(self, what: str) -> None:
        """A job may have a loader for each of thousands of files."""
        if self.site.kind not in _said:
            _said.add(self.site.kind)
            say(f"{self.site} {what}, since {self._failure}")

    def keep(self, reason: str, is_said: bool = False) -> None:
        """The loader has its own settings for the rest of the job."""
        if not (self.kept or is_said):
            say(f"{self.site} keeps its own settings, since {reason}")
        self.wanted, self.kept = self.own, reason

    def only_follow(self, obstacle: str) -> None:
        """For a loader whose batches cannot be validated. What libraries decode is still cached."""
        self.is_exact = True
        self.caching.end_samples()
        self.keep(obstacle, is_said=True)

    def drop_knobs(self, reason: str) -> None:
        self.wanted = Settings(
            workers=self.wanted["workers"], prefetch=self.wanted["prefetch"], added={}
        )

    def end_persistence(self, reason: str) -> None:
        if short_passes.KNOB in self.wanted["added"]:
            say(f"{self.site} goes on starting its workers for each pass, since {reason}")
            self.drop_knobs(reason)

    def takes_profile(self) -> bool:
        """Whether the next batch is to be profiled."""
        return False

    def paused(self, reason: str) -> None:
        """Batches fail their validation for that reason, or pass again."""

    def pass_begun(self, loader: Any) -> None:
        """This and the others below are for timing the loop."""

    def started(self, began: float) -> None:
        """The pass's iterator has been made."""

    def asked(self) -> None:
        pass

    def delivered(self, outcome: Outcome, batch: Any, samples: int) -> None:
        """`samples` is 0 where only the batch can tell."""

    def pass_ended(self) -> None:
        pass
