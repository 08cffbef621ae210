"""The `feedtune` command, and `python -m feedtune`. This process becomes the binary."""

from __future__ import annotations

import os
import signal
import sys

from ._binary import BINARY


def main() -> None:
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these, and a job would too
        signal.signal(number, signal.SIG_DFL)
    os.execv(BINARY, [BINARY, *sys.argv[1:]])


if __name__ == "__main__":
    main()
