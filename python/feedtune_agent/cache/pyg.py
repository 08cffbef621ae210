"""PyTorch Geometric's transforms, alone or in a list."""

from __future__ import annotations

import copy
import sys
from typing import Any, Callable

from ..patching import after_import, wrap
from . import keys, prefix

MODULES = tuple(
    f"torch_geometric.{name}"
    for name in ("transforms.", "data.data", "data.hetero_data", "data.storage")
)


def _calling(call: Callable[..., Any], transform: Any, *args: Any, **kwargs: Any) -> Any:
    library = sys.modules["torch_geometric.transforms"]
    is_list = type(transform) is library.Compose and type(transform.transforms) in (list, tuple)
    members = transform.transforms if is_list else [transform]
    if kwargs or len(args) != 1 or not members:
        return call(transform, *args, **kwargs)

    def apply(member: Any, graph: Any) -> Any:
        """A member that follows a random one must not be looked up by itself."""
        is_hooked = type(member).__call__ is library.BaseTransform.__call__
        return call(member, graph) if is_hooked or member is transform else member(graph)

    def run(value: Any, start: int, end: int) -> Any:
        value = copy.copy(value) if is_list and not start else value
        for member in members[start:end]:
            has_several = is_list and isinstance(value, (list, tuple))
            value = [apply(member, g) for g in value] if has_several else apply(member, value)
        return value

    return prefix.transformed(members, is_list, args[0], run)


def install() -> None:
    def patch(transforms: Any) -> None:
        if hasattr(transforms.BaseTransform, "forward"):  # from PyG 2.4 on
            storage = sys.modules["torch_geometric.data.storage"].BaseStorage
            keys.trusted.append(lambda named: named.__module__.startswith(MODULES))
            keys.ignored["_parent"] = lambda owner, _: isinstance(owner, storage)
            wrap(transforms.BaseTransform, "__call__", _calling)

    after_import("torch_geometric.transforms", patch)
