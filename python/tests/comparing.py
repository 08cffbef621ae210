import contextlib
import functools
import tempfile
from pathlib import Path

from feedtune_agent import loaders
from feedtune_agent.equivalence.evidence import Evidence
from feedtune_agent.measure.sharding import ShardingWatch

FOLDER = tempfile.TemporaryDirectory()
SHARDING = functools.cache(lambda: ShardingWatch(FOLDER.name))


@contextlib.contextmanager
def new_evidence(has_loop=False):
    for marker in Path(FOLDER.name).iterdir():
        marker.unlink()
    SHARDING().asked = SHARDING()._has_read_count = False
    with contextlib.closing(Evidence(Path(FOLDER.name, "notes"), SHARDING(), has_loop)) as evidence:
        yield evidence


def command_of(own_workers, workers, **more):
    counting = {"seed": 1, "batch_size": None, "count_by": "", "samples_per_batch": 0}
    return {"own_workers": own_workers, "workers": workers, **counting, **more}


def compare(subject, own_workers, workers, seconds=60, own=None, tried=None):
    """The subject is a loader, or a function that builds one from its settings."""
    if not callable(subject):
        subject = functools.partial(loaders.adapter_for(subject).configured, subject)
    own, tried = own or {"workers": own_workers}, tried or {"workers": workers}
    command = command_of(own_workers, workers, own=own, arguments=tried, seconds=seconds)
    with new_evidence() as evidence:
        return evidence.compare(command, subject, iter)
