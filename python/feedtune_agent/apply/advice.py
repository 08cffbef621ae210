"""What passes, for each batch, between the job's main process and the process that loads it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..ahead import copies
from ..ahead.link import Ticket
from ..cache.memo import Tally, Use
from ..measure.sampler import Recording
from ..protocol import Config, Settings


class Plan(NamedTuple):
    """How one loading process works ahead. It holds plain values only."""

    workers: int
    knobs: Config
    # The forecast's number, and those of its batches that this process has yet to hear of.
    forecast: int
    upcoming: dict[int, bytes]
    # Until a loader has passed an audit, each process makes one before it delivers a batch.
    is_proven: bool
    audits: bool
    keeps_threads: bool
    # The longest that a batch has taken to load, which a new process cannot know.
    longest: float
    # Whether it has a worker only for the whole samples that the cache lacks.
    is_for_cache: bool = False


class Advice(NamedTuple):
    pass_number: int
    position: int
    is_exact: bool
    # It names the slot that one of the job's own workers must hold while it loads, or is "".
    slot: str
    settings: Settings
    attempt: int
    plan: Plan | None
    cache: Use | None
    # Whether the outcome must say if loading has drawn a random number.
    watches_draws: bool
    # Whether the rows of arrays may be fetched with one indexing operation.
    takes_rows: bool
    # Loading has imported these modules of libraries in earlier workers of the job's.
    imports: tuple[str, ...]
    ticket: Ticket | None
    # Whether to profile a batch, and to find the line that draws its first random number.
    profiles: bool
    finds_draw: bool


@dataclass
class Outcome:
    settings: Settings
    attempt: int = 0
    # The time that the batch took to load, wherever that was, and when it was ready.
    seconds: float = 0
    ready_at: float = 0
    # As in a worker's result. What the main process spends is not in it.
    cpu: tuple[float, ...] = (0, 0, 0)
    is_validated: bool = False
    # The seconds that working ahead has cost the job, and those that it has spared.
    cost: float = 0
    saved: float = 0
    # It says why the workers have ended.
    failure: str = ""
    # The seconds that an audit has cost, if there was one, and the fields that it found to differ.
    audit: float | None = None
    mismatch: list[str] = field(default_factory=list)
    needs_threads: bool = False
    draws_differ: bool = False
    has_drawn: bool = False
    imports: tuple[str, ...] = ()
    cache: Tally = field(default_factory=Tally)
    ahead: copies.Tally = field(default_factory=copies.Tally)
    recording: Recording | None = None
    position: int = 0
    # It says why PyTorch's own workers might not have delivered this batch.
    caveat: str = ""
    # It names an error of feedtune's.
    error: str = ""

    def keep(self, recording: Recording) -> None:
        self.recording = recording
