"""Times whole epochs of each library in `feedtune compare --json`, against what its probes predict.

Usage: running_time.py COMPARISON.json [EPOCHS]
"""

from __future__ import annotations

import json
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def run_epochs(factory: str, config: dict[str, Any], epochs: int) -> None:
    """A bare loop, in the library's own Python."""
    path = Path(factory.rpartition(":")[0])
    sys.path.insert(0, str(path.parent))
    make = runpy.run_path(str(path))["make_loader"]
    names = make.__signature__.parameters
    if "prefetch_factor" in names:
        depth = config.pop("prefetch")
        config["prefetch_factor"] = depth if config["workers"] else None
    if "num_workers" in names:
        config["num_workers"] = config.pop("workers")
    began, samples, loader = time.perf_counter(), 0, make(**config)
    for _ in range(epochs):
        samples += sum(len(labels) for _, labels in loader)
        if hasattr(loader, "__next__"):  # it can be read only once
            loader = make(**config)
    print("\n" + json.dumps([samples, time.perf_counter() - began]))


def main(comparison: str, epochs: str = "2") -> None:
    predicted, measured = [], []
    for row in json.loads(Path(comparison).read_text()):
        if best := row["best"]:
            python = json.loads(row["settings"]["request"])["python"]
            job = json.dumps([row["target"], best["config"], int(epochs)])
            output = subprocess.check_output([python, __file__, "--job", job], text=True)
            samples, seconds = json.loads(output.splitlines()[-1])
            start = best.get("factory_seconds", 0) + best["first_batch_seconds"]
            predicted.append(start + samples / best["samples_per_second"])
            measured.append(seconds)
            print(f"{row['library']:12} predicted {predicted[-1]:6.1f} s, took {seconds:6.1f} s")
    errors = [abs(a / b - 1) for a, b in zip(predicted, measured)]
    print(f"error: median {statistics.median(errors):.1%}, worst {max(errors):.1%}")
    print(f"correlation: {statistics.correlation(predicted, measured):.3f}")


if __name__ == "__main__":
    if sys.argv[1] == "--job":
        run_epochs(*json.loads(sys.argv[2]))
    else:
        main(*sys.argv[1:])
