"""The global generators of `random`, NumPy and PyTorch."""

from __future__ import annotations

import random
import sys


class GlobalGenerators:
    """Their states, to be put back after a fetch whose draws must not count."""

    def __init__(self) -> None:
        self._numpy, self._torch = sys.modules.get("numpy"), sys.modules["torch"]
        numpy_state = self._numpy.random.get_state() if self._numpy else None
        self._states = random.getstate(), numpy_state, self._torch.default_generator.get_state()

    def restore(self) -> None:
        random.setstate(self._states[0])
        if self._numpy:
            self._numpy.random.set_state(self._states[1])
        self._torch.default_generator.set_state(self._states[2])
