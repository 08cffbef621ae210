"""The functions that users call."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping
from typing import Any, Callable, TypeVar, Union

from ._binary import ask, flags_of
from ._results import Findings, Result
from ._settings import Settings

Loader = TypeVar("Loader")
# "30s", a number of seconds, or a timedelta.
Duration = Union[str, float, datetime.timedelta]
# 8, [2, 4, 8], range(1, 33) or "1..32".
Values = Union[int, str, Iterable[Any]]
Path = Union[str, "os.PathLike[str]"]


def tune(
    loader: Any,
    *,
    budget: Duration | None = None,
    db: Path | None = None,
    study: str | None = None,
    workers: Values | None = None,
    prefetch: Values | None = None,
    batch_size: Values | None = None,
    params: Mapping[str, Any] | None = None,
    step: Duration | Callable[[Any], object] | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Searches for the fastest settings of a loader, and stores the study.

    The probes run in copies of this process, so your loader and the random state stay as they are.
    What they write to files is discarded, unless `allow_write` names the folder.

    Args:
        loader: A DataLoader, or a function that takes the knobs and returns a loader.
        budget: The most that the study may take. The default is two minutes.
        db: The database's file. The default is that of the command.
        study: The study's name. The same name resumes it.
        workers: The counts to search, such as 8, [2, 4, 8], range(1, 33) or "1..32".
        prefetch: The same for the batches in flight for each worker.
        batch_size: The same for the batch size. A DataLoader keeps its own unless this is given.
        params: Extra knobs with their values, such as {"fetch_threads": "1..32"}.
        step: The time of a training step, or a function that is called with each batch. That
            runs in this process, so what it does to a model stays.
        progress: Whether to show the trials on stderr.
        **options: Any other flag of `feedtune tune`, such as max_memory="16GB" or seed=1.

    Raises:
        Error: The study has no answer. The message has your traceback, if the fault is yours.
        KeyboardInterrupt: The trials so far are kept, and no process is left.
    """
    from ._subject import Subject, attend

    subject = Subject(
        loader, has_batch_size=batch_size is not None or "batch_size" in (params or ())
    )
    function, pause = (step, None) if callable(step) else (None, step)
    options.update(budget=budget, db=db, study=study, step=pause, params=params)
    options.update(workers=workers, prefetch=prefetch, batch_size=batch_size)
    answer = attend(subject, ["tune", *flags_of(options)], function, progress)
    return Result(answer, subject.build)


def check(
    loader: Any,
    *,
    budget: Duration | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Findings:
    """Reads a loader several times over, and looks for duplicates, omissions and other faults.

    A fault is a finding, and raises nothing. The arguments are those of `tune`, and
    `options` are the other flags of `feedtune check`.
    """
    from ._subject import Subject, attend

    subject = Subject(loader, has_batch_size="batch_size" in options)
    flags = flags_of({**options, "budget": budget, "workers": workers})
    return Findings(attend(subject, ["check", *flags], None, progress))


def live(
    loader: Loader,
    *,
    db: Path | None = None,
    study: str | None = None,
    workers: Values | None = None,
    prefetch: Values | None = None,
    params: Mapping[str, Any] | None = None,
    exact: bool = False,
    **options: Any,
) -> Loader:
    """Returns a copy of a DataLoader that is tuned while you train on it, as under `run --live`.

    Each batch is validated against the loader's own way. With `exact`, random transforms
    draw what they would without feedtune too. The copy has the loader's class, so trainers
    take it as they would the loader. Its attribute `feedtune` is a dict of the latest rate, wait
    and settings, which `log=True` adds to the job's own trackers. The other arguments are
    those of `tune`, and `options` are the other flags of `feedtune run --live`.
    """
    from ._live import make_live

    options.update(db=db, study=study, workers=workers, prefetch=prefetch, params=params)
    copy: Loader = make_live(loader, flags_of({**options, "exact": exact}))
    return copy


def load(source: Path, *, db: Path | None = None) -> Settings:
    """Returns the settings in a file from `feedtune export`, or those of the study with that name.

    Use them as in `loader = feedtune.load("loader.yaml").apply(loader)`.
    """
    return Settings(ask("settings", *flags_of({"db": db}), "--", os.fspath(source)))
