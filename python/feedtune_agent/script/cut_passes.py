"""Notices a script that leaves its passes early, and so starts its workers more often."""

from __future__ import annotations

from collections import deque


class CutPasses:
    def __init__(self) -> None:
        # The batches of the latest passes, or None for one that ran to its end.
        self._earlier: deque[int | None] = deque([None, None], maxlen=2)
        self._present: int | None = None

    def begin(self) -> None:
        if self._present != 0:
            self._earlier.append(self._present)
        self._present = 0

    def delivered(self, is_last: bool) -> None:
        self._present = None if is_last or self._present is None else self._present + 1

    def ended(self) -> None:
        self._present = None

    def limit(self) -> int:
        """The batches after which it leaves each pass, or 0. One early end may be a mere look."""
        if None in self._earlier or self._present is None:
            return 0
        longest = max(filter(None, self._earlier))
        return longest if self._present <= longest else 0
