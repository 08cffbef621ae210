"""Runs real Optuna on landscape files, under the rules of `feedtune bench`.

    feedtune bench recorded report --save /tmp/landscapes
    python scripts/optuna_bench.py /tmp/landscapes/*.json > optuna.jsonl

A trial is the start-up and then a fixed window, in whole rounds of the workers so that Optuna
is not misled by their bursts. The answer is the best trial so far.
It prints one JSON line for each landscape and peer, for the window that suits it best.
The time that Optuna itself takes to choose is not counted.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import torch

Point = dict[str, Any]
Curve = list[tuple[float, float]]


class Landscape:
    def __init__(self, path: Path) -> None:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
        self.name: str = data.get("name") or path.stem
        self.space: dict[str, list[Any]] = data["space"]
        self.process_start: float = data["process_start_ms"] / 1000
        self.noise: float = data["noise_sd"]
        self.points = {self._key(point["config"]): point for point in data["points"]}
        self.best: float = max(point["rate"] for point in data["points"])

    def _key(self, config: dict[str, Any]) -> tuple[Any, ...]:
        idle = ("prefetch", "persistent_workers") if config.get("workers") == 0 else ()
        return tuple(config[knob] for knob in self.space if knob not in idle)

    def suggest(self, trial: optuna.Trial) -> Point:
        config = {
            knob: values[trial.suggest_int(knob, 0, len(values) - 1)]
            for knob, values in self.space.items()
        }
        point: Point = self.points[self._key(config)]
        return point

    def probe(self, point: Point, window: float, rng: random.Random) -> tuple[float, float]:
        """Returns the measured rate, and the seconds that it cost."""
        if point.get("failure"):
            return 0.0, point["stop_ms"] / 1000
        factor = math.exp(rng.gauss(0, self.noise))
        batches = replay(point)
        start_up = sum(next(batches)[0] for _ in range(point["steady_from"]))
        elapsed = samples = 0.0
        while elapsed < window:
            for _ in range(max(1, point["config"].get("workers", 1))):
                seconds, count = next(batches)
                elapsed, samples = elapsed + seconds * factor, samples + count
        return samples / elapsed, start_up * factor + elapsed + point["stop_ms"] / 1000


def replay(point: Point) -> Iterator[tuple[float, int]]:
    count = len(point["wait_ms"])
    samples = point.get("samples") or [point["config"].get("batch_size", 1)] * count
    start = 0
    while True:
        for i in range(start, count):
            yield (point["wait_ms"][i] + point["step_ms"][i]) / 1000, samples[i]
        start = point["steady_from"]


@dataclass
class Step:
    """One trial: the seconds of probing so far, and the answer's share of the best rate."""

    seconds: float
    share: float


def run_study(landscape: Landscape, kind: str, window: float, seed: int, trials: int) -> list[Step]:
    samplers = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}
    study = optuna.create_study(direction="maximize", sampler=samplers[kind](seed=seed))
    rng = random.Random(seed)
    steps: list[Step] = []
    clock = best_seen = share = 0.0
    for _ in range(trials):
        trial = study.ask()
        point = landscape.suggest(trial)
        rate, seconds = landscape.probe(point, window, rng)
        study.tell(trial, rate)
        clock += seconds
        if rate > best_seen:
            best_seen, share = rate, point["rate"] / landscape.best
        steps.append(Step(clock, share))
    return steps


def mean_curve(studies: list[list[Step]], start: float, fresh: bool) -> Curve:
    changes = []
    for steps in studies:
        before = 0.0
        for number, step in enumerate(steps, 1):
            if step.share != before:
                at = step.seconds + start * (number if fresh else 1)
                changes.append((at, (step.share - before) / len(studies)))
            before = step.share
    curve: Curve = []
    total = 0.0
    for at, change in sorted(changes):
        total += change
        curve.append((round(at, 2), round(total, 4)))
    return curve


def stays_at(curve: Curve, share: float) -> float | None:
    since = None
    for at, value in reversed(curve):
        if value < share:
            break
        since = at
    return since


def results(landscape: Landscape, kind: str, options: argparse.Namespace) -> Iterator[Point]:
    seeds, trials = getattr(options, f"{kind}_seeds"), getattr(options, f"{kind}_trials")
    studies = {
        window: [run_study(landscape, kind, window, seed, trials) for seed in range(seeds)]
        for window in getattr(options, f"{kind}_windows")
    }
    for fresh in (True, False) if kind == "tpe" else (False,):
        curves = {
            w: mean_curve(runs, landscape.process_start, fresh) for w, runs in studies.items()
        }
        window = min(
            curves, key=lambda w: (stays_at(curves[w], 0.9) or math.inf, -curves[w][-1][1])
        )
        curve = curves[window]
        starts = landscape.process_start * (trials if fresh else 1)
        yield {
            "landscape": landscape.name,
            "sampler": f"optuna-{kind}" + ("-fresh" if fresh else ""),
            "seeds": seeds,
            "trials": trials,
            "window": window,
            "seconds_to_90": stays_at(curve, 0.90),
            "seconds_to_95": stays_at(curve, 0.95),
            "final_share": curve[-1][1],
            "seconds": round(starts + sum(run[-1].seconds for run in studies[window]) / seeds, 1),
            "curve": curve,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("landscapes", nargs="+", type=Path)
    parser.add_argument("--samplers", nargs="+", choices=["tpe", "gp"], default=["tpe", "gp"])
    for kind, seeds, trials, windows in ("tpe", 30, 100, [1, 2]), ("gp", 12, 40, [1]):
        parser.add_argument(f"--{kind}-seeds", type=int, default=seeds)
        parser.add_argument(f"--{kind}-trials", type=int, default=trials)
        parser.add_argument(f"--{kind}-windows", type=float, nargs="+", default=windows)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    torch.set_num_threads(1)  # the GP's matrices are too small to share out
    for path in options.landscapes:
        landscape = Landscape(path)
        for kind in options.samplers:
            for result in results(landscape, kind, options):
                sys.stdout.write(json.dumps(result, separators=(",", ":")) + "\n")
                sys.stdout.flush()


if __name__ == "__main__":
    main()
