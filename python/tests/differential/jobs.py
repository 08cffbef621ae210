"""Composes a small training script from features. Run plain, each always does the same."""

import random
import string
from pathlib import Path
from typing import NamedTuple

from .places import PLACES

TEMPLATE = string.Template(Path(__file__).with_name("template.txt").read_text())
SAMPLES = {
    "tensor": "torch.tensor([value, i])",
    "dict": "{'x': np.float32([value]), 'name': str(i), 'n': i}",
    "tuple": "torch.tensor(value), i",
    "large": "torch.full((40_000,), value)",
    "strided": "np.full((2, 3), value).T, torch.full((2, 3), value).t().bfloat16()",
    "sparse": "torch.tensor([0, value]).to_sparse()",
    "dataclass": "Record(torch.tensor(value), str(i))",
    "tensor with an attribute": "tagged(torch.tensor(value), i)",
    "subclass": "torch.tensor([value]).as_subclass(Image)",
    "view of the dataset": "d.table_of_rows[i], value",
    "autograd": "d.scale * value",
    "function": "lambda: value",
    "from an open file": "value, seek(d, i)",
}
STACKABLE = ("tensor", "dict", "tuple", "large", "view of the dataset", "from an open file")
WITHOUT_WORKERS = ("autograd", "function", "from an open file", "view of the dataset", "sparse")
COLLATES = {
    "list": "return samples",
    "stack": "return default_collate(samples)",
    "count": "c.calls += 1; return c.calls, samples",
    "alias": "return samples, samples",
}
SAMPLERS = {
    "in order": ("None", "batch_size=2"),
    "shuffled": ("None", "batch_size=2, shuffle=True"),
    "short end": ("None", "batch_size=5, shuffle=True, drop_last=False"),
    "generator": ("None", "batch_size=2, shuffle=True, generator=torch.Generator().manual_seed(5)"),
    "weighted": ("WeightedRandomSampler([1] * LENGTH, LENGTH)", "batch_size=2, sampler=sampler"),
    "distributed": ("DistributedSampler(data, 2, 1)", "batch_size=1, sampler=sampler"),
    "unbatched": ("None", "batch_size=None, shuffle=True"),
    "restarting": ("Restarting()", "batch_size=None, sampler=sampler"),
    "eager batches": ("Eager()", "batch_sampler=sampler"),
    **{
        name.lower(): (f"{name}()", "batch_size=2, sampler=sampler")
        for name in ("Resumable", "Steered", "Drawing", "Failing")
    },
}
EFFECTS = {
    "log": "log(i)",
    "raise": "1 / 0",
    "print": "print('loading', i)",
    "folder": "os.makedirs(f'made/{i}', exist_ok=True)",
    "delete": "os.path.exists('spare') and os.remove('spare')",
    "program": "os.system(f'echo {i} >> log')",
    "signal": "os.kill(os.getpid(), signal.SIGWINCH)",
}
DRAWS = {
    "Python": "random.random()",
    "NumPy": "np.random.rand()",
    "PyTorch": "torch.rand(1).item()",
    "rare": "(random.random() if i % PERIOD == 0 else 0)",
    "seeded by index": "(np.random.seed(i) or np.random.rand())",
}
ENTROPIES = {
    "system": "int.from_bytes(os.urandom(3), 'big')",
    "rare generator": "(np.random.default_rng().random() if i % PERIOD == 0 else 0)",
    "rare clock": "(time.time_ns() % 2**23 if i % PERIOD == 0 else 0)",
}
TRANSFORMING = (
    "value = T.Compose([T.Resize(5), {}])(torch.full((1, 9, 9), value)).mul_(2).sum().item()"
)
TRANSFORMS = {
    "fixed": "T.CenterCrop(3)",
    "rare augmentation": "T.RandomInvert(0.1)",
    "in place": "T.Normalize(1, 2, inplace=True), T.RandomErasing(0.3, (0.3, 0.5), inplace=True)",
    "of the user's": "T.Lambda(lambda x: x.add_(read(d)))",
}
LOOPS = {
    "break": {"each_step": "if place == 6: break"},
    "look ahead": {"each_step": "if place == 4: print(shown(next(iter(loader))))"},
    "two passes at once": {"batches": "zip(batches_of(loader), batches_of(loader))"},
    "keep": {"each_step": "kept.append(batch)"},
    "in place": {"each_step": "[t.detach().add_(1) for t in tensors(batch) if not t.is_sparse]"},
    "backward": {
        "each_step": "[t.sum().backward(None, True) for t in tensors(batch) if t.requires_grad]"
    },
    "unread state": {"each_step": "loader.collate_fn.steps.append(step)"},
    "rarely read state": {"each_step": "loader.collate_fn.rare = step % 2"},
    "restart": {"before_epoch": "loader._iterator = None"},
    "new loader": {
        "before_epoch": "loader = DataLoader(data, collate_fn=loader.collate_fn, **options)"
    },
    "same seed": {"before_epoch": "random.seed(4), np.random.seed(4), torch.manual_seed(4)"},
    "fork": {
        "each_step": "if place == 5: sys.stdout.flush(); os.waitpid(os.fork() or os._exit(0), 0)"
    },
}
INTERRUPTING = ("break", "look ahead", "two passes at once")
SIGNALS = {
    "save": ("os.killpg(0, signal.SIGUSR1)", "log(('saved', step))"),
    "change": ("os.killpg(0, signal.SIGUSR1)", "write(data, step)"),
    "raise": ("os.killpg(0, signal.SIGUSR1)", "raise Preempted"),
    "Ctrl-C": ("os.killpg(0, signal.SIGINT)", ""),
    "handled SIGTERM": ("os.killpg(0, signal.SIGTERM)", "log(step); sys.exit(7)"),
    "SIGTERM": ("sys.stdout.flush(); os.killpg(0, signal.SIGTERM)", ""),
    "exit": ("sys.exit(3)", ""),
}


class Job(NamedTuple):
    features: dict
    source: str


def features_of(seed):
    chance = random.Random(seed)

    def pick(choices, share=1.0):
        return chance.choice(list(choices)) if chance.random() < share else None

    found = {
        "workers": pick((1, 1, 2), 0.2) or 0,
        "dataset": pick(("Batched", "Stream", "Stream", "Unsharded"), 0.25) or "Indexed",
        "place": pick(PLACES),
        "writer": pick(("loop", "loop", "epochs", "loading", "collate"), 0.85),
        "period": pick((5, 7, 11)),
        "sample": pick([*SAMPLES, *STACKABLE]),
        "collate": pick(COLLATES, 0.3) or pick(("list", "stack")),
        "sampler": pick(SAMPLERS, 0.7) or "shuffled",
        "effect": pick(EFFECTS, 0.2),
        "draw": pick(DRAWS, 0.2),
        "loop": pick(LOOPS, 0.5),
        "signal": pick(SIGNALS, 0.2),
        "persistent": pick([True], 0.5),
        # Each process that is not forked takes seconds to import PyTorch.
        "start": pick(("spawn", "forkserver"), 0.02),
        "sharing": pick(["file_system"], 0.02),
        "exact": pick([True], 0.4),
        "signal_step": chance.randrange(4, 20),
        "cached": pick([True], 0.4),
        "entropy": pick(ENTROPIES, 0.08),
        # Only tests that have imported torchvision ask for one.
        "transform": None,
    }
    if found["entropy"]:  # only whether a batch is new can be compared, so no value may be rounded
        found["sample"], found["cached"] = "tuple", True
        # These show a value or act on its digits, so two plain runs would differ.
        by_value = ("keep", "look ahead", "rarely read state", "collate")
        for feature in ("loop", "writer"):
            found[feature] = None if found[feature] in by_value else found[feature]
    if found["collate"] == "stack" and (
        found["sample"] not in STACKABLE or found["sampler"] in ("unbatched", "restarting")
    ):
        found["collate"] = "list"
    if found["dataset"] in ("Stream", "Unsharded"):
        found["sampler"] = "in order"
    return _without_races(found) if found["workers"] else found


def _without_races(found):
    """What the job's own workers do outside themselves has no fixed order."""
    place = PLACES[found["place"]]
    if found["start"] and not place.can_pickle:
        found["start"] = None
    if found["sample"] in WITHOUT_WORKERS:
        found["sample"] = "tensor"
    if found["signal"] not in ("save", "exit"):
        found["signal"] = None
    if found["signal"] and found["start"]:  # a worker that is not forked has no handler
        found["signal"] = None
    is_cut_off = found["loop"] in INTERRUPTING or found["signal"] or found["sampler"] == "failing"
    if found["effect"] == "print" or found["effect"] == "delete" or is_cut_off:
        found["effect"] = None
    # PyTorch moves a tensor into shared memory to hand it to a worker that is not forked.
    is_shared = place.is_shared or (found["start"] and "torch" in place.init)
    if is_shared and (is_cut_off or found["writer"] != "epochs"):
        found["writer"] = None
    if found["place"] == "database":  # SQLite forbids the use of a connection in a fork
        found["place"] = "attribute"
    if found["persistent"] and found["loop"] in INTERRUPTING[1:]:  # they would share an iterator
        found["loop"] = None
    return found


def job_of(seed, **fixed):
    found = {**features_of(seed), **fixed}
    place, workers = PLACES[found["place"]], found["workers"]
    sampler, options = SAMPLERS[found["sampler"]]
    if workers:
        options += f", num_workers={workers}, persistent_workers={bool(found['persistent'])}"
        options += ", worker_init_fn=seed_worker" * (found["period"] == 7)
    signal, handler = SIGNALS.get(found["signal"], ("pass", ""))
    prologue = [
        f"multiprocessing.set_start_method({found['start'] or 'fork'!r}, force=True)",
        *[f"torch.multiprocessing.set_sharing_strategy({found['sharing']!r})"]
        * bool(found["sharing"]),
    ]
    members = TRANSFORMS.get(found["transform"])
    is_file = found["sample"] == "from an open file"
    parts = {
        **place._asdict(),
        "imports": "import pandas\n" * (found["place"] == "DataFrame")
        + "import torchvision.transforms as T" * bool(members),
        "transform": TRANSFORMING.format(members) if members else "pass",
        "entropy": ENTROPIES.get(found["entropy"], 0),
        "shown": "is_new(shown(batch))" if found["entropy"] else "shown(batch)",
        "length": 24,
        "epochs": 3 if found["dataset"] == "Stream" or found["cached"] else 2,
        "writer": found["writer"],
        "period": found["period"],
        "dataset": found["dataset"],
        "sample": SAMPLES[found["sample"]],
        "learns": found["sample"] == "autograd",
        "archive": "open('data', 'rb')" if is_file else None,
        "effect": EFFECTS.get(found["effect"], "pass"),
        "draw": DRAWS.get(found["draw"], 0),
        "collate": COLLATES[found["collate"]],
        "collate_fn": "Collate(data)",
        "sampler": sampler,
        "options": options,
        "signals": f"[signal.{signal.rpartition('.')[2][:-1]}]" if handler else "[]",
        "handler": handler or "pass",
        "signal": signal,
        "signal_step": found["signal_step"],
        # A file that has just been written is not read ahead.
        "settling": 0.03 * (place.is_shared or is_file),
        # Elsewhere a cycle holds the dataset until the garbage collector happens to run.
        "has_finalizer": not (
            workers
            or found["signal"]
            or found["effect"] == "raise"
            or found["sampler"] == "failing"
        ),
        "loop_draws": "random.random(), np.random.rand(), torch.rand(1).item()",
        "prologue": "; ".join(prologue),
        # A worker's error leaves its iterator in a cycle, which a later worker would collect.
        "collect": "gc.collect()" if workers and found["effect"] == "raise" else "",
        "before_epoch": "pass",
        "each_step": "pass",
        "batches": "batches_of(loader)",
        **LOOPS.get(found["loop"], {}),
    }
    return Job(found, TEMPLATE.substitute(parts))
