"""The global generators of `random`, NumPy and PyTorch."""

from __future__ import annotations

import random
import sys


class GlobalGenerators:
    """Their states, to be put back after a fetch whose draws must not count."""

    def __init__(self) -> None:
        self._numpy, self._torch = sys.modules.get("numpy"), sys.modules.get("torch")
        self._of_random = random.getstate()
        self._of_numpy = self._numpy and self._numpy.random.get_state()
        self._of_torch = self._torch and self._torch.default_generator.get_state()

    def restore(self) -> None:
        random.setstate(self._of_random)
        if self._numpy:
            self._numpy.random.set_state(self._of_numpy)
        if self._torch:
            self._torch.default_generator.set_state(self._of_torch)
