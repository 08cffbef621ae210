"""An adapter for each kind of loader. They are the only code that knows a library's insides."""

from __future__ import annotations

import platform
import random
import sys
from typing import Any

from . import dispatched
from .batchgenerators import AugmenterAdapter
from .fastai import FastaiAdapter
from .grain import GrainDatasetAdapter, GrainLoaderAdapter
from .hooks import Hooks, Listener
from .iterable import Adapter
from .keras import KerasAdapter
from .litdata import LitDataAdapter
from .pytorch import TorchAdapter
from .repeating import RepeatingAdapter
from .stateful import StatefulAdapter
from .threaded import ThreadedAdapter
from .unknown import UnknownClassAdapter, UnknownSubclassAdapter
from .webloader import WebLoaderAdapter

UNKNOWN_CLASSES = UnknownClassAdapter()
# The first that matches is used, so a special kind stands before the general one.
ADAPTERS = (
    UNKNOWN_CLASSES,
    StatefulAdapter(),
    LitDataAdapter(),
    ThreadedAdapter(),
    UnknownSubclassAdapter(),
    RepeatingAdapter(),
    TorchAdapter(),
    WebLoaderAdapter(),
    GrainLoaderAdapter(),
    GrainDatasetAdapter(),
    FastaiAdapter(),
    KerasAdapter(),
    AugmenterAdapter(),
    Adapter(),
)

LIBRARIES = (
    "torch torchvision torchaudio torchdata numpy PIL cv2 pyarrow datasets webdataset litdata"
    " streaming deeplake ffcv tensorflow jax grain transformers lightning accelerate"
    " squirrel nvidia.dali"
)


def adapter_for(loader: Any) -> Adapter:
    return next(adapter for adapter in ADAPTERS if adapter.matches(loader))


def intercept(listener: Listener, unknown_classes: bool) -> None:
    """Reports every loader that can be swapped. Seeing unknown classes takes a hook on all."""
    hooks = Hooks(listener, lambda loader, measures: adapter_for(loader).entry(loader, measures))
    dispatched.intercept()
    for adapter in ADAPTERS:
        if unknown_classes or adapter is not UNKNOWN_CLASSES:
            adapter.intercept(hooks)


def versions() -> dict[str, str]:
    """The versions of the libraries that the user's code has imported."""
    found = {"python": platform.python_version()}
    for name in LIBRARIES.split():
        version = getattr(sys.modules.get(name), "__version__", None)
        if version is not None:
            found[name] = str(version)
    return found


def reseed(seed: int) -> None:
    """Seeds the global generators, from which most loaders shuffle."""
    random.seed(seed)
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy is not None:
        numpy.random.seed(seed % 2**32)
    if torch is not None:
        torch.default_generator.manual_seed(seed)
