"""A job whose step and reads sleep. It prints its seconds, its longest wait, and what it saw."""

import argparse
import contextlib
import hashlib
import json
import os
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

parser = argparse.ArgumentParser()
for name, default in dict(
    step=0.02, load=0.08, batches=300, epochs=1, workers=0, prefetch=2, slower=1.0, noise=0.0
).items():
    parser.add_argument(f"--{name}", type=type(default), default=default)
parser.add_argument("--computes", action="store_true", help="the loading takes the CPU")
parser.add_argument("--marks", default="", help="a file that gets a line for each batch")
parser.add_argument("--paths", type=int, default=1, help="the dataset holds this many")
parser.add_argument("--effect", choices=("log", "count"), help="what loading does on the side")
parser.add_argument("--period", type=int, default=1, help="it does so in one batch of this many")
options = parser.parse_args()
BATCH = 8
is_slow = torch.zeros(1).share_memory_()


class Data(Dataset):
    def __init__(self):
        self.paths, self.count = [(f"train/{n % 1000}/{n}.jpg", n) for n in range(options.paths)], 0

    def __len__(self):
        return BATCH * options.batches * int(os.environ.get("WORLD_SIZE", "1"))

    def __getitem__(self, index):
        seconds = options.load / BATCH * (options.slower if is_slow else 1)
        end = time.process_time() + seconds
        while options.computes and time.process_time() < end:
            pass
        time.sleep(0 if options.computes else seconds)
        if options.effect and index % (BATCH * options.period) == 0:
            self.count += options.effect == "count"
            if options.effect == "log":
                print(self.paths[index % options.paths], file=sys.stderr)
        _, label = self.paths[index * 7919 % options.paths]
        return index, torch.full((4,), (index + label) % 7.0) + (options.noise and torch.rand(4))


def tuner_status():
    """Of the tuner that was started in this folder, or nothing."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_tuner = b"\0live-tuner\0" in (process / "cmdline").read_bytes()
            if is_tuner and (process / "cwd").resolve() == Path.cwd():
                return (process / "status").read_text()
    return "VmHWM: 0"


torch.manual_seed(0)
torch.set_num_threads(1)
model, data = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1)), Data()
sampler = None
if "WORLD_SIZE" in os.environ:
    torch.distributed.init_process_group("gloo")
    model, sampler = torch.nn.parallel.DistributedDataParallel(model), DistributedSampler(data)
loader = DataLoader(
    data,
    BATCH,
    shuffle=sampler is None,
    sampler=sampler,
    num_workers=options.workers,
    prefetch_factor=options.prefetch if options.workers else None,
)
seen, waits, began = hashlib.sha256(), [], time.perf_counter()
for _ in range(options.epochs):
    asked = time.perf_counter()
    for indices, inputs in loader:
        waits.append(time.perf_counter() - asked)
        model.zero_grad()
        model(inputs).square().mean().backward()
        for parameter in model.parameters():
            parameter.data -= 0.001 * parameter.grad
        seen.update(indices.numpy().tobytes())
        is_slow.fill_(len(waits) > options.epochs * options.batches / 2)
        if options.marks:
            with open(options.marks, "a") as marks:
                print(os.getpid(), file=marks)
        time.sleep(options.step)
        asked = time.perf_counter()
weights = b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
result = {
    "seconds": time.perf_counter() - began,
    "longest_wait": max(waits[options.workers + 1 :]),
    "tuner_kib": int(tuner_status().split("VmHWM:")[1].split()[0]),
    "order": seen.hexdigest(),
    "weights": hashlib.sha256(weights).hexdigest(),
}
if os.environ.get("RANK", "0") == "0":
    print(json.dumps(result))
