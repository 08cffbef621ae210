"""Finds the binary, and puts keywords into its words."""

from __future__ import annotations

import datetime
import importlib.metadata
import json
import os
import re
import subprocess
from collections.abc import Mapping
from typing import Any

BINARY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "feedtune")
ERROR_START = "feedtune: "
TIMES = ("budget", "step", "soak", "start_timeout", "max_first_batch")


class Error(Exception):
    """Something that feedtune could not do. The message has the cause and the remedy."""


def version() -> str:
    return importlib.metadata.version("feedtune")


def text_of(value: Any) -> str:
    if isinstance(value, range) and value.step == 1 and len(value) > 1:
        return f"{value[0]}..{value[-1]}"
    if isinstance(value, (list, tuple, set, range)):
        return ",".join(map(text_of, value))
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f}s"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def flags_of(options: Mapping[str, Any]) -> list[str]:
    """None leaves an option unsaid."""
    flags = []
    for name, value in options.items():
        if name == "params":
            flags += [f"--param={knob}={text_of(values)}" for knob, values in (value or {}).items()]
        elif name == "allow_write" and isinstance(value, (list, tuple, set)):
            flags += [f"--allow-write={place}" for place in value]
        elif name in TIMES and isinstance(value, (int, float)):
            flags.append(f"--{name.replace('_', '-')}={value:f}s")
        elif value is not None:
            flags.append(f"--{name.replace('_', '-')}={text_of(value)}")
    return flags


def error_of(printed: str) -> Error:
    """Its first line names flags, which are keywords here. The rest may be the user's traceback."""
    first, line_end, rest = printed.strip().removeprefix(ERROR_START).partition("\n")
    first = re.sub(r"(?<![\w-])--([a-z][a-z-]*)", lambda flag: flag[1].replace("-", "_"), first)
    first = re.sub(r"; see `feedtune \w+ help`", "; see help(feedtune.tune)", first)
    return Error(first.replace("unknown flag", "unknown keyword") + line_end + rest)


def ask(*words: str) -> Any:
    """Runs a command that needs no loader, and returns its answer."""
    done = subprocess.run(
        [BINARY, *words], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise error_of(done.stderr)
    return json.loads(done.stdout)["value"]
