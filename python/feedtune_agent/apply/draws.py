"""Seeds each batch that draws, so that its draws do not depend on who loads it.

In each pass, the first batch that draws from a generator does so as in the plain job, which moves
that generator on. Later batches are seeded from the generator's state at the start of the pass, and
leave it as it is. So a seed that the job fixes stays fixed, and ranks that draw alike still do.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import pickle
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from ..patching import loaded_class
from . import native, readers, torch_state

# A seed for each generator, by its name.
Seeds = dict[str, int]
# Under this name they have what `torch.initial_seed` returns in the job.
INITIAL = "initial"


class PythonGenerator:
    def __init__(self, source: Any) -> None:
        self.source = source

    def mark(self) -> Any:
        """It changes with each draw, and is much quicker to get than the state."""
        return native.fields_of(self.source)

    def get(self) -> Any:
        return self.source.getstate()

    def put(self, state: Any) -> None:
        self.source.setstate(state)

    def seed(self, seed: int) -> None:
        self.source.seed(seed)

    def key(self) -> bytes:
        return pickle.dumps(self.get())


class NumpyGenerator(PythonGenerator):
    def mark(self) -> Any:
        return native.fields_of(self.source._bit_generator)

    def get(self) -> Any:
        return self.source.get_state(legacy=False)

    def put(self, state: Any) -> None:
        self.source.set_state(state)

    def seed(self, seed: int) -> None:
        bits = self.source._bit_generator
        if type(bits).__name__ == "MT19937":
            self.source.seed([seed % 2**32, seed >> 32])
        else:
            self.put({**type(bits)(seed).state, "has_gauss": 0, "gauss": 0.0})


class NumpyBits(PythonGenerator):
    """The source of a `numpy.random.Generator`."""

    def get(self) -> Any:
        return self.source.state

    def put(self, state: Any) -> None:
        self.source.state = state

    def seed(self, seed: int) -> None:
        self.put(type(self.source)(seed).state)


class TorchGenerator(PythonGenerator):
    def mark(self) -> Any:
        return readers.generators([self.source])[0]

    def get(self) -> Any:
        return self.source.get_state()

    def put(self, state: Any) -> None:
        self.source.set_state(state)

    def seed(self, seed: int) -> None:
        """`initial_seed` stays the job's, since datasets derive seeds from it."""
        initial = self.source.initial_seed()
        state = self.source.manual_seed(seed).get_state()
        ctypes.c_uint64.from_address(state.data_ptr()).value = initial
        self.put(state)

    def key(self) -> bytes:
        return bytes(self.mark())


Generators = dict[str, PythonGenerator]


def global_generators() -> Generators:
    found = {"random": PythonGenerator(random._inst)}
    if "torch" in sys.modules:
        found["torch"] = TorchGenerator(sys.modules["torch"].default_generator)
    if "numpy.random.mtrand" in sys.modules:
        found["numpy"] = NumpyGenerator(sys.modules["numpy.random.mtrand"]._rand)
    return found


def global_states() -> list[tuple[PythonGenerator, Any]]:
    return [(generator, generator.get()) for generator in global_generators().values()]


def global_marks() -> list[Any]:
    return [generator.mark() for generator in global_generators().values()]


def generator_of(value: Any) -> PythonGenerator | None:
    if type(value) is random.Random:
        return PythonGenerator(value)
    if isinstance(value, loaded_class("numpy.random", "RandomState")):
        return NumpyGenerator(value)
    is_numpys = isinstance(value, loaded_class("numpy.random", "Generator"))
    return NumpyBits(value.bit_generator) if is_numpys else None


def sources_of(generators: Iterable[PythonGenerator]) -> list[Any]:
    """The objects that hold their states."""
    sources = [generator.source for generator in generators]
    return sources + [s._bit_generator for s in sources if hasattr(s, "_bit_generator")]


class Draws:
    """Those of one pass, in the process that the job loads in."""

    def __init__(self, is_exact: bool) -> None:
        self._is_exact = is_exact
        self._generators: Generators = {}
        self._keys: dict[str, Any] = {}
        self._saved: dict[str, Any] = {}
        self._marks: dict[str, Any] = {}
        # The generators that this pass has drawn from.
        self.seeded: set[str] = set()
        # Those that were seeded for the job's latest own load.
        self.last_seeded: set[str] = set()
        self.add(global_generators())

    def add(self, generators: Generators) -> None:
        self._generators.update(generators)
        for name in generators.keys() - self._keys.keys():
            self._keys[name] = hashlib.sha256(generators[name].key())

    def seeds(self, position: int) -> Seeds:
        seeds = {name: self._seed(name, position) for name in self._keys}
        return {**seeds, INITIAL: torch_state.initial_seed()}

    def _seed(self, name: str, position: int) -> int:
        hashed = self._keys[name].copy()
        hashed.update(b"%d" % position)
        return int.from_bytes(hashed.digest()[:8], "little")

    @property
    def can_seed(self) -> bool:
        """From another thread, putting a generator back would undo the loop's draws."""
        return threading.current_thread() is threading.main_thread()

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        states = [(g, g.get()) for g in self._generators.values() if self.can_seed]
        try:
            yield
        finally:
            for generator, state in states:
                generator.put(state)

    def before_loading(self, position: int) -> None:
        if self._is_exact:
            return
        for name, generator in self._generators.items():
            if name not in self.seeded:
                self._marks[name] = generator.mark()
            elif self.can_seed:
                self._saved[name] = generator.get()
                generator.seed(self._seed(name, position))

    def after_loading(self) -> None:
        self.last_seeded = set(self._saved)
        while self._saved:
            name, state = self._saved.popitem()
            self._generators[name].put(state)
        while self._marks:
            name, mark = self._marks.popitem()
            if self._generators[name].mark() != mark:
                self.seeded.add(name)
        if "numpy" not in self._keys and "numpy.random.mtrand" in sys.modules:
            self.add(global_generators())
