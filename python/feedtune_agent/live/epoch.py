"""What the job iterates. Each batch comes once and in its place, whichever workers load it."""

from __future__ import annotations

import time
from collections import deque
from typing import Any

from ..measure.counting import Counter
from ..protocol import Settings
from ..sameness.reading import Hashes, add_hashes
from .crew import Crew, View, WorkersLost
from .loader import LiveLoader
from .tasks import Loaded

# The loop spends this long on starting new workers, and then takes a batch from the old ones.
READY_SECONDS = 0.08
# The dataset is looked at before each of the first batches of new workers, whatever that costs.
SURE_LOOKS = 3


class LiveEpoch:
    def __init__(self, live: LiveLoader, loader: Any) -> None:
        self._live, self._steering = live, live.steering
        self._steering.meter.begin_epoch()
        self._order, self._seeds = live.begin(loader)
        # All but the last only finish the batches that they were asked for.
        self._crews: deque[Crew] = deque()
        self._warming: Crew | None = None
        self._serving: Crew | None = None
        self._has_ended = False
        self._may_change = not live.is_stream
        self._sure_looks = 0
        self._first_hashes: Hashes | None = None
        # Without workers of its own, the job would not read its sampler before the first batch.
        if self._steering.own["workers"]:
            self._start_first()

    def __getattr__(self, name: str) -> Any:
        return getattr(getattr(vars(self).get("_serving"), "iterator", None), name)

    def __iter__(self) -> LiveEpoch:
        return self

    def __len__(self) -> int:
        return self._live.length

    def __next__(self) -> Any:
        if self._has_ended:
            raise StopIteration
        if self._live.is_endless and not self._order.delivered % self._live.length:
            self._steering.meter.begin_epoch()
        self._steering.meter.asked()
        self._steering.listen(self._live.copy)
        try:
            outcome = self._order.take(map(self._fetch, [None]))
        except StopIteration:
            self._end()
            raise
        if isinstance(outcome, Exception):
            try:
                raise outcome
            finally:
                del outcome  # its traceback holds this frame
        return outcome.batch

    def _start_first(self) -> None:
        live, kept = self._live, self._live.kept_crew
        if kept is None or kept.is_lost:
            live.remember_dataset()
        elif kept.settings == self._steering.wanted or not self._may_fork():
            self._add(kept)
            return
        if kept is not None:
            kept.end(waits=True)
        self._start(self._steering.wanted)

    def _start(self, settings: Settings) -> None:
        try:
            self._add(self._live.new_crew(settings))
        except Exception as error:
            if settings == self._steering.own:
                raise
            self._recover(settings, f"could not start ({error})")

    def _add(self, crew: Crew) -> None:
        self._crews.append(crew)
        self._serving = self._serving or crew
        self._sure_looks = SURE_LOOKS
        self._live.kept_crew = crew if self._live.persists else None
        crew.serve(View(self._order, self._seeds))

    def _may_fork(self) -> bool:
        """New workers see the dataset as it is now, and the job's own as it was at their start."""
        live, steering = self._live, self._steering
        change = live.dataset_change() if steering.own["workers"] else None
        if change and live.persists and live.kept_crew:
            steering.keep(
                live.kept_crew.settings, f"the job changes {change}, which new workers would see"
            )
        self._may_change = self._may_change and not change
        return not change

    def _follow(self) -> None:
        """Moves towards the settings that are wanted, without making the loop wait."""
        wanted, latest = self._steering.wanted, self._crews[-1]
        if self._warming is not None and self._warming.settings != wanted:
            self._end_warming()
        if wanted == latest.settings or len(self._crews) > 1 or latest.view is None:
            return
        if self._warming is None and not (self._may_change and latest.view.is_open):
            return
        if (self._warming is None or self._warming.has_forks_left) and not self._may_fork():
            self._end_warming()
            return
        if self._steering.is_in_turn:
            latest.view.is_open = False
            return
        try:
            if self._warming is None:
                if not latest.settings["workers"]:
                    self._live.remember_dataset()
                self._warming = self._live.new_crew(wanted)
            if self._warming.is_lost:
                raise WorkersLost("died")
            if self._warming.warm_up(READY_SECONDS):
                latest.view.is_open = False
                crew, self._warming = self._warming, None
                self._add(crew)
        except Exception as error:
            self._steering.fall_back(wanted, to_own=False)
            self._steering.blame(wanted, f"could not start ({error})")
            if len(self._crews) > 1:
                self._restart()

    def _end_warming(self) -> None:
        if self._warming is not None:
            self._warming.end(waits=False)
            self._warming = None

    def _watch(self) -> None:
        """Without workers of its own, the job sees each change to its dataset at once."""
        has_workers = any(crew.settings["workers"] for crew in self._crews)
        is_due = self._sure_looks > 0 or time.perf_counter() > self._live.next_look
        if self._steering.own["workers"] or not (self._warming or (has_workers and is_due)):
            return
        self._sure_looks -= 1
        change = self._live.dataset_change()
        if change:
            reason = f"the job changes {change} within an epoch, which workers would not see"
            self._steering.keep(self._steering.own, reason)
            if not self._live.is_stream:
                self._restart()

    def _restart(self) -> None:
        """Has what was in flight fetched again, under the settings that are wanted."""
        self._dismiss(waits=False)
        self._order.take_back()
        self._start(self._steering.wanted)

    def _recover(self, lost: Settings, cause: str) -> None:
        self._steering.fall_back(lost, to_own=False)
        self._steering.blame(lost, cause)
        self._restart()

    def _fetch(self, _: None) -> Loaded | Exception:
        """An error of the dataset takes its batch's place, since the job may catch it and go on."""
        if not self._crews:
            self._start_first()
        self._watch()
        self._follow()
        suspect: tuple[Settings, str] | None = None
        while True:
            crew = self._crews[0]
            try:
                loaded = self._fetch_from(crew)
            except StopIteration:
                self._take_over(crew)
                continue
            except Exception as error:
                if not crew.is_chosen:
                    if suspect:
                        self._steering.blame(suspect[0], "")
                    return error
                is_lost = isinstance(error, WorkersLost) or crew.is_lost
                if self._live.is_stream:
                    if not is_lost:
                        return error
                    self._replay(crew)
                elif is_lost:
                    self._recover(
                        crew.settings, str(error) if isinstance(error, WorkersLost) else "died"
                    )
                else:
                    suspect = crew.settings, f"raised {type(error).__name__}"
                    self._steering.fall_back(crew.settings, to_own=True)
                    self._restart()
                continue
            if suspect:
                self._steering.blame(*suspect)
            self._note(crew, loaded)
            return loaded

    def _fetch_from(self, crew: Crew) -> Loaded:
        longest = self._steering.meter.longest_load
        try:
            return crew.fetch(longest)
        except StopIteration:
            if not (self._live.is_endless and crew.view and crew.view.is_open) or crew.view.error:
                raise
        crew.serve(View(self._order, self._seeds))  # they had to wait for the next pass
        return crew.fetch(longest)

    def _take_over(self, done: Crew) -> None:
        """Raises StopIteration at the end of the epoch."""
        if done.view is not None and done.view.error is not None:
            self._end()
            raise done.view.error
        if done.view is not None and done.view.is_open:
            raise StopIteration
        self._crews.popleft().end(waits=not self._crews)
        if not self._crews:
            self._start(self._steering.wanted)

    def _replay(self, lost: Crew) -> None:
        """A stream's order follows its workers, so only as many again can go on with the pass."""
        self._steering.fall_back(lost.settings, to_own=False)
        self._steering.blame(lost.settings, "died")
        self._dismiss(waits=False)
        first, self._first_hashes = self._first_hashes, None
        if not self._order.delivered:
            self._restart()
            return
        self._add(self._live.new_crew(lost.settings, is_repeat=True))
        for position in range(self._order.delivered):
            again = self._crews[0].fetch(self._steering.meter.longest_load).batch
            if position == 0 and (not first or _hashes_of(again) != first):
                raise RuntimeError(
                    f"one of the {lost.settings['workers']} DataLoader workers that feedtune chose"
                    " has died, and this stream cannot be taken up where it was;"
                    " bound them with --workers"
                )

    def _note(self, crew: Crew, loaded: Loaded) -> None:
        live, steering, settings = self._live, self._steering, crew.settings
        if not self._order.delivered:
            steering.meter.begin_workers(max(1, settings["workers"]))
            if live.is_stream and crew.is_chosen:
                self._first_hashes = _hashes_of(loaded.batch)
        elif crew is not self._serving:
            steering.meter.begin_workers(max(1, settings["workers"] * settings["prefetch"]))
        self._serving = crew
        if self._warming is not None and not settings["workers"]:
            live.remember_dataset()  # what loading changes is not the loop's doing
        if not steering.is_introduced:
            steering.introduce(live.copy, loaded.batch, live.length)
        steering.meter.delivered(
            settings, loaded, live.samples_in(loaded.batch, self._order.pending[0])
        )

    def _dismiss(self, waits: bool) -> None:
        for crew in filter(None, [*self._crews, self._warming]):
            crew.end(waits)
        self._crews.clear()
        self._warming = self._live.kept_crew = None

    def _end(self) -> None:
        live, steering = self._live, self._steering
        self._has_ended = True
        steering.meter.flush()
        if live.is_stream and self._crews and not self._crews[0].settings["workers"]:
            change = live.dataset_change()
            if change:
                steering.keep(
                    steering.own,
                    f"reading the stream changes {change}, which workers would keep to themselves."
                    " If the job does not rely on that, give the loader a worker of its own",
                )
        kept = live.kept_crew
        if kept is not None and kept in self._crews:
            self._crews.remove(kept)
        self._dismiss(waits=True)
        live.kept_crew = kept


def _hashes_of(batch: Any) -> Hashes:
    hashes: Hashes = {}
    try:
        add_hashes(hashes, batch, Counter(None, "", 0))
    except Exception:  # such a stream cannot be replayed
        return {}
    return hashes
