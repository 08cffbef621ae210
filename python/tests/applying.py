"""The hooks of `feedtune run`. They stay in place, and each test puts an answer in."""

import contextlib
import io
from unittest import mock

from feedtune_agent import loaders
from feedtune_agent.script import apply, watching


class AnyKey:
    def __eq__(self, _):
        return True


applier = apply.Applier([])
loaders.intercept(applier, unknown_classes=False)


@contextlib.contextmanager
def applying(**config):
    answer = {"found": {"key": AnyKey(), "versions": {}, "data": {}}, "config": config}
    with (
        mock.patch.dict(vars(applier), vars(apply.Applier([answer]))),
        mock.patch.object(watching, "PAUSE_FACTOR", 0),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        yield said
