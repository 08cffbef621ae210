"""albumentations' lists of transforms, which draw from generators of their own."""

from __future__ import annotations

import copy
import sys
from typing import Any, Callable

from ..apply.draws import generator_of, global_marks
from ..patching import after_import, wrap
from . import keys, memo, prefix

MODULES = ("albumentations.augmentations.", "albumentations.pytorch.")
GENERATORS = ("py_random", "random_generator")
# A call sets the first. The second only names the methods for the targets.
NO_STATE = ("params", "_key2func", "seed", *GENERATORS)


def _calling(call: Callable[..., Any], compose: Any, *args: Any, **data: Any) -> Any:
    members = compose.transforms
    is_plain = type(compose) is sys.modules["albumentations"].Compose and type(members) is list
    if not (is_plain and members and memo.current()) or compose.save_applied_params:
        return call(compose, *args, **data)

    def run(value: Any, start: int, end: int) -> Any:
        targets, applied = value
        for member in members[start:end]:
            targets = compose.check_data_post_transform(member(**targets))
            applied = (*applied, getattr(member, "params", None))
        return targets, applied

    def marks() -> Any:
        owned = {getattr(member, name, None) for member in members for name in GENERATORS}
        return global_marks(), {g.source: g.mark() for g in map(generator_of, owned) if g}

    def all_members(**targets: Any) -> Any:
        options = compose.check_each_transform, compose.additional_targets
        targets, applied = prefix.transformed(members, options, (targets, ()), run, marks)
        for member, params in zip(members, applied):
            if params is not None:
                member.params = params
        return targets

    # The library's own code still checks the arguments, and converts the boxes.
    twin = copy.copy(compose)
    twin.transforms, twin.check_each_transform = [all_members], None
    return call(twin, *args, **data)


def install() -> None:
    def patch(library: Any) -> None:
        if hasattr(library.BasicTransform, "set_random_state"):  # from 1.4.21 on
            keys.trusted.append(lambda named: named.__module__.startswith(MODULES))
            for kind in sys.modules["albumentations.core.utils"].DataProcessor.__subclasses__():
                keys.summaries[kind] = lambda boxes: (vars(boxes.params), boxes.data_fields)
            for name in NO_STATE:
                keys.ignored[name] = lambda owner, _: isinstance(owner, library.BasicTransform)
            wrap(library.Compose, "__call__", _calling)

    after_import("albumentations", patch)
