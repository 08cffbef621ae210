"""Spaces out the attempts to work ahead, so that a job that cannot gain loses almost nothing."""

from __future__ import annotations

import time

# After each further attempt that did not pay, the wait is this many times as long, up to
# LONGEST times what the attempt has cost.
FACTOR, LONGEST = 6, 400
# Startup effects, such as a file that is opened on first use, may explain this many in a row.
FORGIVEN_MISSES = 2


class Backoff:
    def __init__(self) -> None:
        self.attempt = self.misses = 0
        self.cost = self.saved = self._until = 0.0

    def is_waiting(self) -> bool:
        return time.monotonic() < self._until

    def is_doubtful(self) -> bool:
        """Whether this attempt should risk only one worker."""
        return self.misses >= FORGIVEN_MISSES and not self.saved

    def has_paid(self) -> bool:
        return self.saved > self.cost

    def end_attempt(self) -> None:
        self.misses = 0 if self.has_paid() else self.misses + 1
        multiple = min(LONGEST, FACTOR ** min(self.misses - 1, 8) - 1) if self.misses else 0
        self._until = time.monotonic() + multiple * (self.cost - self.saved)
        self.attempt, self.cost, self.saved = self.attempt + 1, 0, 0
