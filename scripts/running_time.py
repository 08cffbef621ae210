"""Times two epochs of each library in `feedtune compare --json`, against what its probes predict.

Usage: running_time.py COMPARISON.json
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


def run_epochs(factory: str, config: dict[str, Any]) -> None:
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
    began, loader = time.perf_counter(), make(**config)
    for epoch in range(2):
        if epoch and hasattr(loader, "__next__"):  # it can be read only once
            loader = make(**config)
        for _ in loader:
            pass
    print(f"\n{time.perf_counter() - began}")


def main(comparison: str) -> None:
    errors: dict[bool, list[float]] = {False: [], True: []}
    for row in json.loads(Path(comparison).read_text()):
        if best := row["best"]:
            python = json.loads(row["settings"]["request"])["python"]
            job = json.dumps([row["target"], best["config"]])
            output = subprocess.check_output([python, __file__, "--job", job], text=True)
            predicted, took = row["two_epochs_seconds"], float(output.splitlines()[-1])
            warned = any(warning["code"] == "rough_prediction" for warning in row["warnings"])
            errors[warned].append(abs(predicted / took - 1))
            mark = ", with a warning" if warned else ""
            print(f"{row['library']:12} took {took:6.1f} s, predicted {predicted:6.1f} s{mark}")
    for warned, group in errors.items():
        if group:
            print(
                f"{len(group)} {'with' if warned else 'without'} a warning: "
                f"median error {statistics.median(group):.1%}, worst {max(group):.1%}"
            )


if __name__ == "__main__":
    if sys.argv[1] == "--job":
        run_epochs(*json.loads(sys.argv[2]))
    else:
        main(*sys.argv[1:])
