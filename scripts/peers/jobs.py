"""Five training jobs on which tuners are compared. $PEER_JOB chooses one.

Usage: jobs.py [SETTINGS [SECONDS]] trains with those DataLoader arguments, and prints its rate.
"""

from __future__ import annotations

import functools
import io
import json
import os
import sys
import time
import zlib
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

BATCH = 16


@functools.cache
def photo() -> bytes:
    noise = np.random.default_rng(0).integers(0, 256, (60, 80, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize((640, 480)).save(file, "JPEG", quality=90)
    return file.getvalue()


def decoded(index: int) -> Any:
    pixels = np.array(Image.open(io.BytesIO(photo())).resize((96, 96)))
    return torch.from_numpy(pixels).permute(2, 0, 1), index % 2


def waited(seconds: float, index: int) -> Any:
    time.sleep(seconds)
    return torch.full((64,), float(index)), index % 2


def tabular(index: int) -> Any:
    time.sleep(0.003)
    return {f"column{n}": torch.tensor([index + n]) for n in range(120)}, index % 2


def uneven(index: int) -> Any:
    return waited(0.6 if zlib.crc32(str(index).encode()) % 400 == 0 else 0.003, index)


class Job(NamedTuple):
    fetch: Callable[[int], Any]
    step_seconds: float
    workers: int


JOBS = {
    "CPU-bound": Job(decoded, 0.01, 0),
    "latency-bound": Job(functools.partial(waited, 0.015), 0.02, 0),
    "many tensors": Job(tabular, 0.01, 0),
    "stragglers": Job(uneven, 0.01, 0),
    "already fed": Job(functools.partial(waited, 0.002), 0.1, 2),
}


def chosen() -> Job:
    return JOBS[os.environ["PEER_JOB"]]


class Samples(Dataset[Any]):
    def __len__(self) -> int:
        return 200_000

    def __getitem__(self, index: int) -> Any:
        return chosen().fetch(index)


def make_model() -> Any:
    return torch.nn.Linear(1, 1)


def make_optimizer(model: Any) -> Any:
    return torch.optim.SGD(model.parameters(), lr=0.01)


def train_step(model: Any, optimizer: Any, batch: Any, device: Any = None) -> Any:
    """It sleeps for the time that a GPU would work."""
    time.sleep(chosen().step_seconds)
    optimizer.zero_grad()
    loss = model(batch[1].float().unsqueeze(1)).square().mean()
    loss.backward()
    optimizer.step()
    return loss


def get_workload() -> Any:
    from loadtune import Workload

    return Workload("job", Samples, make_model, train_step, make_optimizer, BATCH)


def train(settings: dict[str, Any], seconds: float) -> float:
    """Returns the samples a second after the workers' first round."""
    if settings.get("threads"):
        torch.set_num_threads(settings["threads"])
    arguments = {name: value for name, value in settings.items() if name != "threads"}
    loader = DataLoader(Samples(), BATCH, shuffle=True, **arguments)
    model = make_model()
    optimizer, ends = make_optimizer(model), []
    for batch in loader:
        train_step(model, optimizer, batch)
        ends.append(time.perf_counter())
        first = max(1, loader.num_workers) - 1
        if len(ends) > first + 1 and ends[-1] - ends[first] > seconds:
            break
    return BATCH * (len(ends) - 1 - first) / (ends[-1] - ends[first])


if __name__ == "__main__":
    given = json.loads(sys.argv[1]) if sys.argv[1:] else {"num_workers": chosen().workers}
    print(train(given, float(sys.argv[2]) if sys.argv[2:] else float("inf")))
