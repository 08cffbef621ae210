"""torchvision's lists of transforms, v1 and v2."""

from __future__ import annotations

from typing import Any, Callable

from ..patching import after_import, wrap
from . import keys, prefix

MODULES = ("torchvision.transforms.", "torchvision.tv_tensors.")


def _calling(call: Callable[..., Any], compose: Any, *args: Any, **kwargs: Any) -> Any:
    members = compose.transforms
    if kwargs or not args or type(members) not in (list, tuple) or not members:
        return call(compose, *args, **kwargs)
    has_several = len(args) > 1
    if has_several and call.__name__ != "forward":
        return call(compose, *args)

    def run(value: Any, start: int, end: int) -> Any:
        for member in members[start:end]:
            value = member(*value) if has_several else member(value)
        return value

    return prefix.transformed(members, has_several, args if has_several else args[0], run)


def install() -> None:
    keys.trusted.append(lambda named: named.__module__.startswith(MODULES))
    after_import("torchvision.transforms", lambda m: wrap(m.Compose, "__call__", _calling))
    after_import("torchvision.transforms.v2", lambda m: wrap(m.Compose, "forward", _calling))
