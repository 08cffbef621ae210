"""lhotse's features of one recording. Those of a whole batch depend on its padding."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ..patching import after_import, wrap
from . import keys, memo
from .keys import Uncacheable

KIND, EXTRACTORS = "audio features", ("Fbank", "Mfcc", "Spectrogram", "LogSpectrogram")


def _state_of(network: Any) -> list[Any]:
    state: list[Any] = [tensor.detach() for tensor in network.state_dict().values()]
    for layer in network.modules():
        is_hooked = layer._forward_hooks or layer._forward_pre_hooks
        if is_hooked or not type(layer).__module__.startswith("lhotse."):
            raise Uncacheable
        settings = {name: v for name, v in vars(layer).items() if type(v) in keys.SCALARS}
        state += type(layer).__name__, settings
    return state


def _extracting(extract: Callable[..., Any], extractor: Any, *args: Any, **kwargs: Any) -> Any:
    def key_now() -> bytes:
        state = _state_of(extractor.extractor), vars(extractor.config)
        return keys.key_of(KIND, keys.modes(), state, args, kwargs)

    return memo.computed(KIND, key_now, functools.partial(extract, extractor, *args, **kwargs))


def install() -> None:
    def patch(module: Any) -> None:
        for name in EXTRACTORS:
            wrap(getattr(module, name, None), "extract", _extracting)

    after_import("lhotse.features.kaldi.extractors", patch)
