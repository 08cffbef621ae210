"""Checks that each factory delivers each sample once, with its label. Its colour is its number."""

import json
import os
import runpy
import subprocess
import sys
import tempfile

import numpy


def epochs(path, **place):
    sys.path.insert(0, os.path.dirname(path))
    make = runpy.run_path(path)["make_loader"]
    workers = next(name for name in make.__signature__.parameters if "workers" in name)
    loader, found = make(**{workers: 2}, **place), []
    for _ in range(2):
        found.append([])
        for images, labels in loader:
            images, labels = numpy.asarray(images), numpy.asarray(labels).reshape(-1)
            assert images.shape == (len(labels), 16, 16, 3) and images.dtype == numpy.uint8
            for (red, green, blue), label in zip(images.mean((1, 2)), labels):
                number = round(red / 24) * 10 + round(green / 24)
                assert label == number % 3 and blue < 12, (red, green, blue, label)
                found[-1].append(number)
        if hasattr(loader, "send"):
            loader = make(**{workers: 2}, **place)
    return found


def of_ranks(path, ranks):
    with tempfile.TemporaryDirectory() as folder:
        running = [
            subprocess.Popen(
                [sys.executable, __file__, "rank", path, folder],
                env=dict(os.environ, RANK=str(n), LOCAL_RANK=str(n), WORLD_SIZE=str(ranks)),
            )
            for n in range(ranks)
        ]
        assert not any([process.wait() for process in running])
        shares = [json.loads(open(f"{folder}/{n}").read()) for n in range(ranks)]  # noqa: SIM115
    assert all(share[0] for share in shares)
    return [[number for share in shares for number in share[epoch]] for epoch in range(2)]


def as_rank(path, folder):
    import torch.distributed

    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", **place)
    with open(f"{folder}/{place['rank']}", "w") as out:
        json.dump(epochs(path, **place), out)
    torch.distributed.barrier()


if __name__ == "__main__" and sys.argv[1] == "rank":
    as_rank(*sys.argv[2:])
elif __name__ == "__main__":
    for case in json.loads(sys.argv[1]):
        path = case["Factory"].removesuffix(":make_loader")
        for found in of_ranks(path, case["Ranks"]) if case["Ranks"] else epochs(path):
            assert sorted(found) == case["Want"], (case["Mode"], sorted(found))
        print(case["Mode"], "holds", flush=True)
