"""The messages between feedtune and its agent: JSON objects, one on each line.

Each has a Go struct in objectives/python/internal/agent or, for a live job, in internal/task/live,
which explains its fields. Both sides are tested on the example lines in those packages' testdata.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict, Union

VERSION = 6

Config = dict[str, Any]
# Nanoseconds to the batch's end, nanoseconds waited, samples, and 1 at a new epoch.
BatchRow = tuple[int, int, int, int]


class Load(TypedDict):
    op: Literal["load"]
    source: str
    name: str
    rendezvous: str
    agent_folder: str


class Reading(TypedDict):
    """What a trial and a survey have in common."""

    arguments: Config
    workers: int | None
    own_workers: int | None
    batch_size: int | None
    seed: int
    count_by: str
    samples_per_batch: int


class CacheOptions(TypedDict):
    """`bytes` is 0 for no cache, and `folder` "" for a local disk."""

    bytes: int
    folder: str
    in_memory: bool
    # The ranks of a node that have the same share one cache.
    job: str
    # The command that starts the fetcher, and the most files that it may fetch at once.
    fetcher: list[str]
    read_ahead_files: int


class CacheTrial(TypedDict):
    """Without `caches` it only reads ahead. A trial of a later epoch follows one of the first."""

    options: CacheOptions
    caches: bool
    is_later: bool


class Run(Reading):
    op: Literal["run"]
    step_ns: int
    lockstep: bool
    audit: bool
    cached: bool
    supply: bool
    profile: str
    compares: bool
    cache: CacheTrial | None
    times_files: bool


class Survey(Reading):
    op: Literal["survey"]
    folder: str
    epoch: int
    seconds: float
    most_samples: int
    indices: bool
    resume_after: int
    keep: int
    rank_seeds: list[int] | None
    no_workers: bool
    # It writes that many batches down, or compares them with the file `reference`.
    logged_batches: int
    reference: str
    tolerance: float


class Compare(Reading):
    op: Literal["compare"]
    own: Config
    seconds: float


class Hold(TypedDict):
    op: Literal["hold"]


class Stop(TypedDict):
    op: Literal["stop"]
    after: int


class Exit(TypedDict):
    op: Literal["exit"]


Command = Union[Load, Run, Survey, Compare, Hold, Stop, Exit]


class Signature(TypedDict):
    parameters: list[str]
    required: list[str]
    defaults: Config
    texts: list[str]
    takes_any: bool
    has_step: bool


class Trainer(TypedDict):
    name: str
    flags: dict[str, str]
    keywords: dict[str, str]


class Found(TypedDict):
    key: str
    where: str
    others: list[str]
    stepless: bool
    settings: Config
    least_workers: int
    state_fixes_workers: bool
    unknown_class: str
    trainer: Trainer
    ranks: int
    has_gpu: bool
    stream: bool
    unsharded: bool
    epoch_seconds: float
    cycle_seconds: float
    trained_seconds: float
    file: str
    digest: str
    data: Config
    versions: dict[str, str]


class Ready(TypedDict):
    event: Literal["ready"]
    version: int
    ranks: int
    versions: dict[str, str]
    target: Signature | Found


class Facts(TypedDict):
    effective: Config
    epoch_samples: int
    restarts_workers: bool
    forks_workers: bool
    opaque: bool
    shards: int
    offers: list[str]


class Built(TypedDict):
    event: Literal["built"]
    factory_ns: int
    facts: Facts
    step_batches: int


class Payload(TypedDict):
    event: Literal["payload"]
    shared_bytes: int
    private_bytes: int
    shared_parts: int


class Batches(TypedDict):
    event: Literal["batches"]
    rows: list[BatchRow]


class Paused(TypedDict):
    event: Literal["paused"]


class Held(TypedDict):
    event: Literal["held"]
    fetched: int


class Fingerprints(TypedDict):
    samples: int
    distinct: int
    unsharded: bool


class Use(TypedDict):
    used: int
    limit: int


class Symptoms(TypedDict):
    pool_share: float
    kernel_share: float
    receiving_share: float
    slow_files: bool
    # Whether the fetcher had as many requests in flight as it may.
    at_most_depth: bool


class Comparison(TypedDict):
    is_shown: bool
    any_workers: bool
    knobs: list[str]
    samples: int
    faults: list[str]
    subjects: dict[str, str]
    stream: bool
    persistent: bool
    epochs_unseen: bool
    caches: bool
    unchecked: str


class CacheUse(TypedDict):
    """`needed_bytes` would hold all samples. `hit_share` is what a later epoch finds."""

    needed_bytes: int
    limit_bytes: int
    hit_share: float
    kinds: list[str]


class Stopped(TypedDict):
    event: Literal["stopped"]
    comparison: Comparison | None
    symptoms: Symptoms
    cache: CacheUse | None
    doubt: str
    fingerprints: Fingerprints
    gpu_memory: Use
    versions: dict[str, str]


class Surveyed(TypedDict):
    event: Literal["surveyed"]


class Compared(TypedDict):
    event: Literal["compared"]
    comparison: Comparison


class Failed(TypedDict):
    event: Literal["failed"]
    message: str
    detail: str
    remedy: str


Event = Union[Ready, Built, Payload, Batches, Paused, Held, Stopped, Surveyed, Compared, Failed]


class Side(TypedDict):
    training_key: str
    is_unchanged: bool
    training_config: Config
    batches: int


class TuneHook(TypedDict):
    """A script gets this or a RunHook in its environment, before it has a channel."""

    mode: Literal["tune"]
    dir: str
    loader: str
    key: str
    side: Side | None
    variables: list[str]
    unprotected: bool


class Answer(TypedDict):
    """`checked` says that the study's check of the same training has passed."""

    found: Found
    config: Config
    checked: bool
    # It names the study if that was of another command, or is "".
    borrowed_from: str


class RunHook(TypedDict):
    mode: Literal["run"]
    answers: list[Answer]
    shared: bool
    exact: bool
    cache: CacheOptions


class LiveHook(TypedDict):
    """`answers` are an earlier study's. `tuner` is the command that starts one for the `job`."""

    mode: Literal["live"]
    answers: list[Answer]
    loader: str
    job: str
    tuner: list[str]
    # Whether it must change nothing, and whether it adds its figures to the job's trackers.
    watches: bool
    logs: bool
    exact: bool
    cache: CacheOptions


class Settings(TypedDict):
    workers: int
    prefetch: int
    added: Config


class Hello(TypedDict):
    """Each loader of each rank has its own link to the node's tuner, which begins with this."""

    event: Literal["hello"]
    pid: int
    rank: int
    found: Found
    settings: Settings
    offers: list[str]
    fixed_workers: bool
    can_persist: bool
    run: str
    epoch_batches: int
    batch_bytes: int
    tensors: int


class Place(TypedDict):
    """A line of the user's."""

    file: str
    function: str
    first_line: int
    line: int
    source: str


class Row(TypedDict):
    """In the `blocked` of its seconds, the thread was neither on a core nor ready for one."""

    stage: str
    innermost: str
    place: Place | None
    seconds: float
    blocked: float


class Opened(TypedDict):
    path: str
    place: Place | None
    count: int


class Profile(TypedDict):
    """A probe's profiler writes it to a file. `own_cpu` is the part of `cpu` in the one thread."""

    event: Literal["profile"]
    worker: bool
    rows: list[Row]
    opens: list[Opened]
    samples: int
    bytes_read: int
    sample_bytes: float
    has_byte_floats: bool
    cpu: float
    own_cpu: float


class Report(TypedDict):
    event: Literal["report"]
    settings: Settings
    steady: bool
    batches: int
    samples: int
    validated: int
    caveat: str
    seconds: float
    wait: float
    others: float
    starting: float
    long_wait: float
    pass_batches: int
    # It counts the loader's passes from 1.
    pass_number: int
    # It says why the cache does not have whole samples, or is "".
    uncached: str
    longest_load: float
    load: float
    typical_load: float
    cpu: float
    pool_cpu: float
    kernel_cpu: float
    cache_saved: float
    cache_stored: float
    cache_bytes: int
    read_ahead_files: int


class Lost(TypedDict):
    """A knob of those settings has failed an audit."""

    event: Literal["lost"]
    settings: Settings
    fallback: Settings


class Kept(TypedDict):
    """The loader has its own settings again, and takes no further change."""

    event: Literal["kept"]
    reason: str


class Failing(TypedDict):
    """Batches keep failing their validation for that reason, or pass again if it is ""."""

    event: Literal["paused"]
    reason: str


class Ended(TypedDict):
    event: Literal["ended"]


LiveEvent = Union[Hello, Report, Profile, Lost, Kept, Failing, Ended]


class Change(TypedDict):
    op: Literal["change"]
    settings: Settings


class Say(TypedDict):
    op: Literal["say"]
    text: str


LiveCommand = Union[Change, Say]


class Invitation(TypedDict):
    address: str
    token: str


class Meeting(TypedDict):
    """An agent says this on a socket of its own, and is answered with an Invitation."""

    feedtunes: int
    node_rank: str
    host: str
    invitation: Invitation | None


class Passes(TypedDict):
    key: str
    where: str
    length: int
    batch_size: int
    passes: int
    samples: int
    seconds: float
    most_batches: int
    training_samples: int
    step_seconds: float
    is_rebuilt: bool
    is_unchanged: bool


class Account(TypedDict):
    """A script's agent keeps this in a file, since the script may be killed at any time."""

    samples: int
    batches: int
    epochs: int
    epoch_batches: int
    paused_seconds: float
    loaders: list[Passes]
