"""Runs feedtune and other tuners on each job of jobs.py, and prints a Markdown table.

Each tuner has a process of its own, whose start counts. Its answer then trains in a bare run.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

import jobs

SCRIPT = str(Path(jobs.__file__).resolve())
LONG_RUN_SECONDS = 15
# Optuna has no default for these. Its first ten trials are random.
OPTUNA_TRIALS, OPTUNA_SECONDS = 20, 2

Settings = dict[str, Any]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def feedtune() -> Settings:
    study = json.loads(
        output_of("feedtune", "tune", "--json", "--study", "s", "--", sys.executable, SCRIPT)
    )
    return dict(study["best"]["config"])


def loadtune() -> Settings:
    from loadtune.experiment import Trial, best_trial
    from loadtune.knobs import Knobs

    own = jobs.chosen().workers
    command = "import sys, loadtune.cli; sys.exit(loadtune.cli.main())"
    flags = "--workers", str(own), "--save-raw", "raw.json"
    output_of(sys.executable, "-c", command, "tune", SCRIPT, *flags)
    raw = json.loads(Path("raw.json").read_text())
    best = best_trial([Trial(Knobs(**t["knobs"]), t["reason"], t["result"]) for t in raw["trials"]])
    if best is None or best.throughput <= raw["baseline"]["throughput"]:
        return {"num_workers": own}
    return {**best.knobs.loader_kwargs(), "threads": best.knobs.num_threads}


def lightning() -> Settings:
    code = "from lightning.fabric.utilities import suggested_max_num_workers as n; print(n(1))"
    return {"num_workers": int(output_of(sys.executable, "-c", code))}


def optuna() -> Settings:
    return dict(json.loads(output_of(sys.executable, __file__, "--optuna")))


def search_with_optuna() -> Settings:
    import optuna

    def settings_of(trial: Any) -> Settings:
        workers = trial.suggest_int("num_workers", 0, 32)
        depth = trial.suggest_int("prefetch_factor", 1, 8) if workers else None
        return {"num_workers": workers, "prefetch_factor": depth}

    study = optuna.create_study(direction="maximize")
    study.optimize(lambda trial: jobs.train(settings_of(trial), OPTUNA_SECONDS), OPTUNA_TRIALS)
    return settings_of(study.best_trial)


def cell_of(tuner: Callable[[], Settings]) -> str:
    began = time.perf_counter()
    answer = tuner()
    seconds = time.perf_counter() - began
    print(os.environ["PEER_JOB"], tuner.__name__, answer, file=sys.stderr)
    before: tuple[str, ...] = ()
    if tuner is feedtune:
        before = "feedtune", "run", "--study", "s", "--"
        answer = {"num_workers": jobs.chosen().workers}
    rate = output_of(*before, sys.executable, SCRIPT, json.dumps(answer), str(LONG_RUN_SECONDS))
    return f"{float(rate):,.0f} after {seconds:.0f} s"


def main() -> None:
    tuners = feedtune, loadtune, lightning, optuna
    print("| job |", " | ".join(tuner.__name__ for tuner in tuners), "|\n|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or jobs.JOBS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ.update(PEER_JOB=name, FEEDTUNE_DB=f"{folder}/studies.db")
            print(f"| {name} |", " | ".join(map(cell_of, tuners)), "|", flush=True)
            os.chdir("/")


if __name__ == "__main__":
    if sys.argv[1:] == ["--optuna"]:
        print(json.dumps(search_with_optuna()))
    else:
        main()
