"""Delivers each batch from a worker if it is valid, and otherwise loads it in the job's own way.

It runs where the job loads: in its main process, or in each of its own workers.
"""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any, Callable, NamedTuple

from .. import failsafe
from ..ahead import copies, opening, readers
from ..ahead.link import Ticket
from ..cache import libraries, memo, rows, samples
from ..failsafe import Refused, safely
from ..protocol import Config
from ..script import nodes
from . import attributes, digests, files, forking, headroom, profiling, torch_state, transport
from .advice import Advice, Outcome, Plan
from .draws import Draws, global_generators, global_marks
from .pool import Pool
from .reach import Reach
from .snapshot import Snapshot
from .wire import Received
from .worker import Result, Work

Load = Callable[[Any, Any], Any]

# The job waits this long for a batch, and this many times the longest that one has taken.
LEAST_PATIENCE, PATIENCE_FACTOR = 0.1, 4
# It then loads without waiting, and ends a pool that has not caught up after this much longer.
STALL_SECONDS = 2
STALLED = "workers hang, as they do if loading waits for one of the job's threads"
DRAWS_EXACTLY = "loading draws random numbers, which --exact keeps as in the plain job"
# What forking a worker takes from the job, where they share a core, and the memory that it needs.
WORKER_SECONDS, WORKER_BYTES = 0.01, 24 << 20
# This many failed batches in a row end a pool, since the job may have moved on from its snapshot.
MOST_FAILURES = 2
# A pool ends once its batches have taken this much longer than the job's own way would have.
MOST_LOSS_SECONDS = 1


class Purpose(NamedTuple):
    """What a pool was started for."""

    dataset: int = 0
    collate: int = 0
    knobs: Config | None = None
    threads: int = 1
    cache: memo.Use | None = None


def start_pool(
    work: Work,
    workers: int,
    is_main: bool,
    narrowed: attributes.Watched | None = None,
    is_lazy: bool = False,
) -> Pool:
    """The job's own workers are forks already, so a fork of theirs doubles nothing."""
    if obstacle := forking.obstacle() or headroom.lack_of_descriptors():
        raise Refused(obstacle)
    roots = {"the dataset": work.fetcher.dataset, "collate_fn": work.fetcher.collate_fn}
    if work.cache is not None:  # its hooks are a part of the snapshot
        libraries.install()
    readers.install()
    snapshot = Snapshot(Reach(roots, narrowed))
    if work.cache is not None and work.cache.is_of_samples:
        fingerprint = memo.attempt(samples.fingerprint_of, snapshot, nodes.rank())
        work = work._replace(fingerprint=fingerprint)
    rewritten = headroom.private_bytes() - snapshot.private_bytes if is_main else 0
    if lack := headroom.lack_of_memory(rewritten + workers * WORKER_BYTES):
        raise Refused(lack)
    generators = {**global_generators(), **snapshot.reach.generators}
    pool = Pool(work._replace(generators=generators), snapshot, is_lazy)
    # Another thread may have made the fingerprint wrong for the workers' copy.
    if work.fingerprint is not None and (change := snapshot.change()):
        pool.close()
        raise Refused(f"the job changes {change}")
    return pool


def _caveat_of(result: Result, pool: Pool) -> str:
    if result.moved or result.has_dropped_connection:
        return "loading uses an open file or a connection, which PyTorch's workers would share"
    if not result.drawn.isdisjoint(pool.snapshot.reach.generators):
        return "its transforms have generators, of which PyTorch's workers would each have a copy"
    return "its dataset asks which worker it is in" if pool.snapshot.reach.asks_for_worker else ""


class Speculator:
    def __init__(self, is_main: bool) -> None:
        self._is_main = is_main
        self._pool: Pool | None = None
        self._purpose = Purpose()
        # It stands in for the job's own way, for a batch that the cache has whole.
        self._cached: Load | None = None
        self._audited_pass = -1
        self._ticket: Ticket | None = None
        self._pass_number = self._forecast = -1
        # The indices of the coming batches, and the tasks of those that the pool has, by position.
        self._upcoming: dict[int, bytes] = {}
        self._tasks: dict[int, int] = {}
        self._longest = self._balance = self._fastest_check = self._slowdown = 0.0
        self._failures = self._seed = 0
        self._late_since = self._start_seconds = 0.0
        self._is_proven = self._lacks_samples = self._profiles = False
        # The fields that no two loads agree on, such as a clock.
        self._unrepeatable: set[str] = set()
        self._outcome: Outcome | None = None
        self._narrowed: attributes.Watched = {}
        # By descriptor, the last batch that has moved a worker's copy of that file.
        self._movers: dict[int, tuple[bytes, Draws]] = {}

    def fetch(self, load: Load, fetcher: Any, indices: Any, advice: Advice) -> tuple[Any, Outcome]:
        """`load` is the job's own way. Only its errors, and those of signal handlers, get out."""
        # The outcome of a batch that raised goes with the next.
        self._outcome = outcome = self._outcome or Outcome(advice.settings)
        outcome.settings, outcome.attempt = advice.settings, advice.attempt
        load = rows.in_one_step(load) if advice.takes_rows else load
        try:
            delivered = safely(self._step, self._deliver, load, fetcher, indices, advice)
            batch = delivered[0] if delivered else self._load(load, fetcher, indices, advice)
        except BaseException as error:
            if not isinstance(error, Exception) or failsafe.is_the_jobs(error):
                self.close()  # it may have been cut off at any point
            raise
        self._outcome, outcome.error = None, failsafe.failure
        return batch, outcome

    def _load(self, load: Load, fetcher: Any, indices: Any, advice: Advice) -> Any:
        assert self._outcome is not None
        if self._movers and not self._cached:
            safely(self._catch_up, load, fetcher)
        began, cached, self._cached = time.perf_counter(), self._cached, None
        try:
            if not failsafe.failure:
                safely(self._draws.before_loading, advice.position)
            if advice.profiles and not failsafe.failure:
                load = profiling.profiled(cached or load, self._outcome.keep)
                cached = cached and load
            if advice.ticket and not (cached or failsafe.failure):
                load = copies.with_copies(load, copies.Copies(advice.ticket, self._outcome.ahead))
            if cached:
                load, began = cached, began - self._outcome.seconds
            elif advice.cache and not failsafe.failure:
                load = safely(libraries.cached, load, advice.cache, self._outcome.cache) or load
            marks = safely(global_marks) if advice.watches_draws else None
            with self._finding_draw(advice):
                batch = load(fetcher, indices)
            self._outcome.has_drawn |= bool(marks) and safely(global_marks) != marks
        finally:
            if self._pass_number == advice.pass_number:
                safely(self._draws.after_loading)
                self._outcome.draws_differ = bool(self._draws.last_seeded)
        self._outcome.ready_at = time.perf_counter()
        self._outcome.seconds = self._outcome.ready_at - began
        self._longest = max(self._longest, self._outcome.seconds)
        if self._pool is not None and not (cached or failsafe.failure):
            safely(self._step, self._follow_up, batch, indices, advice)
        return batch

    def _catch_up(self, load: Load, fetcher: Any) -> None:
        """Moves the job's open files to where the workers' batches would have left them.

        It loads those batches again, since a seek would go unnoticed by a native decoder that
        remembers its position, which would then read the wrong bytes.
        """
        assert self._outcome is not None
        began, batches, self._movers = time.perf_counter(), self._movers.values(), {}
        for indices, draws in dict.fromkeys(batches):
            try:
                with draws.undone():
                    load(fetcher, transport.unpack_indices(indices))
            except Exception as error:  # the loop may have changed the dataset since
                if failsafe.is_the_jobs(error):
                    raise
        self._outcome.cost += time.perf_counter() - began

    def _finding_draw(self, advice: Advice) -> contextlib.AbstractContextManager[None]:
        assert self._outcome is not None
        if not advice.finds_draw or failsafe.failure:
            return contextlib.nullcontext()
        return profiling.finding_first_draw(self._outcome.cache.note_draw)

    def _step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Counts a step's time, and ends the pool if the step finds that it cannot go on."""
        outcome, began = self._outcome, time.perf_counter()
        assert outcome is not None
        try:
            return step(*arguments)
        except (Refused, OSError) as reason:
            if failsafe.is_the_jobs(reason):
                raise
            self._fail(failsafe.reason_of(reason))
        finally:
            seconds = time.perf_counter() - began
            if outcome.is_validated:
                # Work that is stored now will be spared in a later pass.
                saved = outcome.seconds + outcome.cache.saved + outcome.cache.stored - seconds
                outcome.saved += saved
                self._balance += saved
            else:
                outcome.cost += seconds

    def _fail(self, reason: str) -> None:
        """Without a reason the attempt goes on, with another pool."""
        assert self._outcome is not None
        self._outcome.failure = reason or self._outcome.failure
        self.close()

    def close(self) -> None:
        pool, self._pool, self._tasks = self._pool, None, {}
        if pool is not None:
            pool.close()

    def idle(self) -> None:
        self._tasks, self._upcoming = {}, {}
        if self._pool is None:
            return
        # A pool keeps the dataset as it was, while the job may load another between its passes.
        if headroom.lack_of_memory(headroom.private_bytes()):
            self.close()
        else:
            self._pool.idle()

    def _deliver(self, load: Load, fetcher: Any, indices: Any, advice: Advice) -> tuple[Any] | None:
        if advice.pass_number != self._pass_number:
            self._draws, self._pass_number = Draws(advice.is_exact), advice.pass_number
        plan, position = advice.plan, advice.position
        self._profiles |= advice.profiles and position in self._tasks
        # A batch from a worker has its files checked as it is delivered.
        self._ticket = advice.ticket and advice.ticket._replace(since=0, findings=None)
        if plan is None or (plan.is_for_cache and self._lacks_samples):
            if self._pool is not None and self._late_since and not self._balance:
                raise Refused(STALLED)  # the tuner has given up on them first
            self.close()
            return None
        if plan.forecast != self._forecast:
            self._forecast, self._upcoming = plan.forecast, {}
            self._discard()
        self._upcoming.update(plan.upcoming)
        predicted = self._upcoming.pop(position, None)
        pool = self._valid_pool(load, fetcher, plan, advice.cache)
        if pool is None:
            return None
        if plan.is_for_cache and self._finds_cached(pool, fetcher, indices, advice):
            return None
        pool.resize(plan.workers)
        self._draws.add(pool.snapshot.reach.generators)
        self._was_ahead = position in self._tasks
        is_audited = plan.audits or not (plan.is_proven or self._is_proven)
        seed, self._seed = self._seed, torch_state.initial_seed()
        # Tasks that are under way may have read either of these too early.
        if pool.snapshot.shared_was_used() or (
            seed != self._seed and "torch" not in self._draws.seeded
        ):
            self._discard()
        has_samples = advice.cache is not None and advice.cache.is_of_samples
        if position not in self._tasks and (
            is_audited or has_samples or (self._was_ahead and predicted)
        ):
            self._submit(pool, {position: predicted or transport.pack_indices(indices)})
        self._submit(pool, self._upcoming)
        answer = None if is_audited else self._valid_answer(pool, position, plan)
        if answer is None:
            return None
        batch, result, outcome = pool.unpack(answer), answer.message, self._outcome
        assert outcome is not None
        if result.moved:
            self._movers = {fd: b for fd, b in self._movers.items() if fd not in result.moved}
            mover = transport.pack_indices(indices), self._draws
            self._movers.update(dict.fromkeys(result.moved, mover))
        outcome.is_validated, outcome.draws_differ = True, bool(result.drawn)
        outcome.seconds, outcome.cpu, outcome.ready_at = result.seconds, result.cpu, result.ready_at
        outcome.caveat, outcome.cache = _caveat_of(result, pool), result.cache
        outcome.ahead, outcome.recording = result.ahead, result.recording
        return (batch,)

    def _finds_cached(self, pool: Pool, fetcher: Any, indices: Any, advice: Advice) -> bool:
        outcome, began = self._outcome, time.perf_counter()
        assert outcome is not None
        if scope := memo.scope_of(advice.cache, outcome.cache):
            # A state in a native library shows only to an audit, so each pass begins with one.
            audits = self._audited_pass != advice.pass_number
            batch = scope, pool.fingerprint, fetcher, indices, audits
            with opening.from_source(advice.ticket and copies.Copies(advice.ticket, outcome.ahead)):
                self._cached = memo.attempt(samples.cached_batch, *batch)
        if self._cached is not None:
            self._audited_pass, outcome.seconds = advice.pass_number, time.perf_counter() - began
            outcome.saved += outcome.cache.saved + outcome.seconds
            self._balance += outcome.cache.saved
        return self._cached is not None

    def _valid_pool(
        self, load: Load, fetcher: Any, plan: Plan, cache: memo.Use | None
    ) -> Pool | None:
        """Returns one whose snapshot is the job's present state."""
        assert self._outcome is not None
        threads = torch_state.threads() if plan.keeps_threads else 1
        purpose = Purpose(id(fetcher.dataset), id(fetcher.collate_fn), plan.knobs, threads, cache)
        if self._pool is not None and (purpose != self._purpose or self._pool.has_lapsed()):
            self._is_proven &= purpose == self._purpose._replace(cache=cache)
            self.close()
        if self._pool is not None and (change := self._change(self._pool)):
            has_gained, classes = self._balance > 0, self._pool.snapshot.reach.narrowable
            if not (has_gained or self._narrowed):  # loading may not read what keeps changing
                self._narrowed = {kind: set() for kind in classes if attributes.can_report(kind)}
                change = "" if self._narrowed else change
            self._fail(change)
            if change and not has_gained:
                return None
        if self._pool is None and (self._upcoming or (cache and cache.is_of_samples)):
            began = time.perf_counter()
            work = Work(load, fetcher, {}, plan.knobs, threads, cache=cache)
            self._purpose, is_lazy = purpose, plan.is_for_cache
            self._pool = start_pool(work, plan.workers, self._is_main, self._narrowed, is_lazy)
            self._start_seconds = time.perf_counter() - began + plan.workers * WORKER_SECONDS
            self._outcome.cost += plan.workers * WORKER_SECONDS
            self._failures = self._balance = self._slowdown = self._late_since = 0
            self._fastest_check = float("inf")
            if cache and cache.is_of_samples and self._pool.fingerprint is None:
                self._lacks_samples = self._outcome.cache.is_unrepeatable = True
                self._outcome.cache.obstacle = samples.obstacle_of(self._pool.snapshot)
                if plan.is_for_cache:
                    self.close()
        return self._pool

    def _change(self, pool: Pool) -> str:
        """Says why the pool should end, or is ""."""
        began = time.thread_time()
        if change := pool.snapshot.change():
            return f"the job changes {change}"
        seconds = time.thread_time() - began
        self._fastest_check = min(self._fastest_check, seconds)
        # A check reads all that the job has touched since the snapshot, so a new one is quicker.
        self._slowdown += max(0, seconds - 4 * self._fastest_check - 1e-3)
        if self._balance < -MOST_LOSS_SECONDS or self._slowdown > 4 * self._start_seconds:
            return "validating a batch takes about as long as loading it"
        return ""

    def _discard(self) -> None:
        self._tasks = {}
        if self._pool is not None:
            self._pool.discard()

    def _submit(self, pool: Pool, batches: dict[int, bytes]) -> None:
        for position in sorted(batches.keys() - self._tasks.keys()):
            extras, self._profiles = (self._ticket, self._profiles), False
            number = pool.submit(batches[position], self._draws.seeds(position), *extras)
            if number is None:
                return
            self._tasks[position] = number

    def _patience(self, plan: Plan) -> float:
        crowding = max(1, plan.workers / len(os.sched_getaffinity(0)))
        longest = max(self._longest, plan.longest)
        return LEAST_PATIENCE + (PATIENCE_FACTOR * longest + WORKER_SECONDS) * crowding

    def _valid_answer(self, pool: Pool, position: int, plan: Plan) -> Received | None:
        if position not in self._tasks:
            return None
        patience = self._patience(plan)
        # A worker that gets each task only as it is due could never catch up.
        has_head_start = self._late_since and not plan.is_for_cache
        answer = pool.take(self._tasks.pop(position), 0 if has_head_start else patience)
        self._late_since = 0 if answer else self._late_since or time.monotonic()
        if answer is None:
            allowed = STALL_SECONDS + patience + PATIENCE_FACTOR * self._start_seconds
            if time.monotonic() - self._late_since > allowed:
                raise Refused(STALLED)
            return None
        result = answer.message
        if self._outcome is not None:  # these hold even if the batch is not used
            self._outcome.has_drawn |= bool(result.drawn)
            self._outcome.cache.mismatch = self._outcome.cache.mismatch or result.cache.mismatch
        self._longest = max(self._longest, result.seconds)
        if result.unwatched:
            is_first = not any(self._narrowed.values())
            attributes.add(self._narrowed, result.unwatched)
            raise Refused("" if is_first else result.failure)
        if changed := files.first_changed(result.files, pool.snapshot.written_files):
            raise Refused(f"{files.name_of(changed)} changes while the job reads it")
        failure = result.failure
        if not result.drawn <= self._draws.seeded:
            failure = DRAWS_EXACTLY
        self._failures = self._failures + 1 if failure else 0
        if self._failures >= MOST_FAILURES + bool(result.drawn):
            raise Refused(failure)
        return None if failure else answer

    def _follow_up(self, batch: Any, indices: Any, advice: Advice) -> None:
        """After the job has loaded a batch itself. If a worker has too, that is an audit."""
        pool, plan, outcome = self._pool, advice.plan, self._outcome
        assert pool is not None and plan is not None and outcome is not None
        pool.snapshot.accept_scratch()
        if change := pool.snapshot.change():
            raise Refused(f"loading changes {change}")
        began = time.perf_counter()
        answer = self._valid_answer(pool, advice.position, plan)
        if pool.snapshot.shared_was_used() and answer is None:  # the load may have written it
            self._discard()
            self._submit(pool, self._upcoming)
        is_comparable = answer is not None and answer.message.drawn <= self._draws.last_seeded
        if answer is None or (self._draws.can_seed and not is_comparable):
            return
        if is_comparable:
            self._compare(pool, batch, answer, indices, advice)
        outcome.audit = time.perf_counter() - began + outcome.seconds * self._was_ahead
        outcome.position, self._is_proven = advice.position, self._pool is not None

    def _compare(
        self, pool: Pool, own: Any, answer: Received, indices: Any, advice: Advice
    ) -> None:
        assert self._outcome is not None and advice.plan is not None
        shared, patience = pool.snapshot.reach.objects, STALL_SECONDS + self._patience(advice.plan)

        def load_afresh(*thread_counts: int) -> list[digests.Digests]:
            task = transport.pack_indices(indices), self._draws.seeds(advice.position)
            numbers = [pool.submit(*task, fresh_with_threads=count) for count in thread_counts]
            taken = (pool.take(number, patience) for number in numbers if number is not None)
            answers = list(filter(None, taken))
            if len(answers) < len(numbers) or any(a.message.failure for a in answers):
                raise Refused("a worker failed to load a batch for the second time")
            return [digests.digests_of(pool.unpack(answer), shared) for answer in answers]

        def mismatch(found: digests.Digests) -> list[str]:
            return [f for f in digests.differences(right, found) if f not in self._unrepeatable]

        right = digests.digests_of(own, shared)
        found = digests.digests_of(pool.unpack(answer), shared)
        if not mismatch(found):
            return
        # Two fresh workers begin with the same state, hidden or not. What they disagree on comes
        # from a clock or from fresh entropy, and would differ between two plain jobs too.
        threads, ours = torch_state.threads(), self._purpose.threads
        first, second, *others = load_afresh(ours, ours, *[threads] * (threads != ours))
        self._unrepeatable.update(digests.differences(first, second))
        if not mismatch(found):
            return
        if others and mismatch(first) and not mismatch(others[0]):
            self._outcome.needs_threads = True
        else:
            self._outcome.mismatch = mismatch(found)
        self.close()
