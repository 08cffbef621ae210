"""What lasts from one epoch of a DataLoader to the next, while its workers change."""

from __future__ import annotations

import hashlib
import sys
import time
from collections.abc import Iterator
from typing import Any, Callable

from ..loaders.data import length_of
from ..loaders.epochs import keeps_workers
from ..loaders.repeating import Passes
from ..loaders.torch_epochs import Order, SampledEpochs, plain_copy
from ..measure.counting import Counter
from ..protocol import Settings
from ..script import nodes
from ..script.state import State, first_change, state_of
from . import tasks
from .crew import TORCH, Crew
from .steering import Steering

# The time from one look at the dataset to the next, as a multiple of what a look takes.
PAUSE_FACTOR = 30


class LiveLoader:
    """It holds only a copy of the job's loader, which so ends when it would have."""

    def __init__(self, steering: Steering, loader: Any, is_endless: bool) -> None:
        self.steering, self.is_endless = steering, is_endless
        self.is_stream = TORCH.is_stream(loader)
        knobs = TORCH.knobs(loader)
        self.persists = keeps_workers(knobs) and not is_endless
        self._epochs = (Passes if is_endless else SampledEpochs)(knobs, iter)
        self._counter = Counter(knobs.get("batch_size"), "", 0)
        self.kept_crew: Crew | None = None
        self.next_look = 0.0
        self._state: State | None = None
        self._generator: Any = None
        self._draws: object = None
        self._crews = 0

    def begin(self, loader: Any) -> tuple[Order, Callable[[int], tasks.Seeds | None]]:
        """Draws what `iter(loader)` would have. Returns the order, and each batch's seeds."""
        order = self._epochs.begin(loader)
        self.copy, self.length = plain_copy(loader), length_of(loader) or 0
        for name, value in vars(loader).items():
            if isinstance(value, Iterator):  # a loader that keeps its iterator
                del vars(self.copy)[name]
        if self._epochs.generator is not self._generator:
            self._generator, self._crews = self._epochs.generator, 0
            self._draws = hashlib.sha256(bytes(self._generator.get_state().tolist())).digest()
        # Here the plain job's draws would go on, although its workers' seed is the same again.
        goes_on = self.persists or (not self.steering.own["workers"] and loader.generator)
        self._epoch = self._draws, self.steering.repeats_of(self._draws) if goes_on else 0
        epoch, rank = self._epoch, nodes.rank()
        if self.is_stream:  # it may shuffle or shard by the global generators
            return order, lambda _: None
        return order, lambda position: tasks.seeds_of(epoch, rank, position)

    def new_crew(self, settings: Settings, is_repeat: bool = False) -> Crew:
        """The first has the job's own seed. Later ones must not repeat its workers' draws."""
        self._crews += not is_repeat
        generator = sys.modules["torch"].Generator(self._generator.device)
        generator.set_state(self._generator.get_state())
        if self._crews > 1:
            generator.manual_seed(tasks.seeds_of(self._epoch, self._crews)[2])
        is_own = settings == self.steering.own
        return Crew(self.copy, settings, generator, None if is_own else self.steering.descriptors)

    def remember_dataset(self) -> None:
        self._state = None
        self.dataset_change()

    def dataset_change(self) -> str | None:
        """Names what differs from the dataset that was remembered."""
        began = time.perf_counter()
        state = state_of(**TORCH.parts(self.copy))
        self._state = self._state or state
        now = time.perf_counter()
        self.next_look = now + PAUSE_FACTOR * (now - began)
        return first_change(self._state, state)

    def samples_in(self, batch: Any, indices: Any) -> int:
        if self.copy.batch_sampler is not None and isinstance(indices, list):
            return len(indices)
        try:
            return self._counter.count(batch)
        except Exception:  # the job matters more than its rate
            return 1
