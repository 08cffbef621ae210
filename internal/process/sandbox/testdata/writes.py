"""Runs each write in a folder of its own under each place, and prints those that raise."""

import json
import os
import subprocess
import sys
import traceback
from pathlib import Path


def text(path):
    return Path(path).read_text()


def shell(script):
    subprocess.run(["sh", "-c", script], check=True, capture_output=True)


def python(code, *flags, **options):
    subprocess.run([sys.executable, *flags, "-c", code], check=True, **options)


failures = {}
for place in sys.argv[2:]:
    for name, code in json.loads(sys.argv[1]).items():
        os.chdir(os.path.join(place, name))
        try:
            exec(code, dict(globals()))
        except BaseException:
            failures[f"{place}/{name}"] = traceback.format_exc(limit=-4)
print("\n" + json.dumps(failures))
