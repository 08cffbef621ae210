"""Factories that need no library."""

import json
import os
import signal
import subprocess
import sys
import time

HOARD = []


def echo(log="", num_workers=2, prefetch_factor=2, persistent_workers=True):
    with open(log, "w") as file:
        json.dump([num_workers, prefetch_factor, persistent_workers], file)
    return [[1]]


def echo_short(log="", workers=2, prefetch=7):
    with open(log, "w") as file:
        json.dump([workers, prefetch], file)
    return [[1]]


def unclear():
    return [{"tokens": [0] * 50, "labels": [0] * 6}]


def troubled(trouble="none", log=os.devnull):
    print('{"event": "stopped"}', "noise " * 20000)
    os.write(2, b"\xff no newline")
    children = [subprocess.Popen(["sleep", "600"], start_new_session=trouble == "stray")]
    with open(log, "w") as file:
        json.dump([os.getpid(), children[0].pid], file)
    yield [1]
    if trouble == "raise":
        raise OSError("cannot read https://store/a.tar?Signature=planted")
    if trouble == "segfault":
        print("\nlast words")
        os.kill(os.getpid(), signal.SIGSEGV)
    if trouble == "exit":
        sys.exit(3)
    if trouble == "hang":
        time.sleep(600)
    if trouble == "grow":
        HOARD.append(b"x" * (400 << 20))
    while True:
        time.sleep(0.002)
        yield [1]
