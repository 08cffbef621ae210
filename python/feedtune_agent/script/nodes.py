"""Lets the feedtunes of one job find each other, through the job's own torch.distributed store."""

from __future__ import annotations

import datetime
import hashlib
import ipaddress
import json
import os
import socket
import sys
from typing import Any, Callable

from ..channel import connect
from ..patching import after_import, wrap
from ..protocol import Meeting

PATIENCE = datetime.timedelta(seconds=30)
SLURM_PLACE = ("_JOB_ID", "_STEP_ID", "D_NODENAME")


def _distributed() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def world_size() -> int:
    """Ranks that only share out the work, as in inference, need not have joined each other."""
    group = _distributed()
    return int(group.get_world_size() if group else os.environ.get("LOCAL_WORLD_SIZE", "1"))


def rank() -> int:
    group = _distributed()
    return int(group.get_rank() if group else os.environ.get("LOCAL_RANK", "0"))


def address_of(job: str, purpose: str) -> str:
    """Names a socket at which a node's ranks meet.

    Under srun each task has a `feedtune run` of its own, and they are one job all the same.
    """
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        job = " ".join(os.environ.get(f"SLURM{name}", "") for name in SLURM_PLACE)
    name = hashlib.sha256(f"{os.geteuid()} {job} {purpose}".encode()).hexdigest()
    return f"\0feedtune-{name[:32]}"


def on_joining(joined: Callable[[Any], None]) -> None:
    """Calls `joined` with the store, once this process has joined other ranks."""
    calls = [joined]

    def patch(c10d: Any) -> None:
        def joining(join: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            result = join(*args, **kwargs)
            if calls and world_size() > 1 and c10d.get_backend() != "fake":
                calls.pop()(c10d.PrefixStore("feedtune", c10d._get_default_store()))
            return result

        wrap(c10d, "init_process_group", joining)

    after_import("torch.distributed.distributed_c10d", patch)


def await_all(store: Any) -> bool:
    """Returns False if some rank has no feedtune."""
    if store.add("present", 1) == world_size():
        store.set("all present", "yes")
    try:
        store.wait(["all present"], PATIENCE)
    except RuntimeError:
        return False
    return True


def _master_address() -> str:
    """Returns "" if this node cannot tell, as may be in a job that meets through a file."""
    name = os.environ.get("MASTER_ADDR") or (socket.gethostname() if rank() == 0 else "")
    try:
        found = socket.getaddrinfo(name, None)
    except OSError:
        return ""
    return str(min(found, key=lambda entry: entry[0])[4][0])  # IPv4 comes first


def introduce(store: Any, folder: str) -> None:
    """Rank 0 has its feedtune invite the others, each of which has a folder of its own."""
    if store.add(f"{socket.gethostname()}:{folder}", 1) == 1:
        store.add("feedtunes", 1)
    # A host's own name may resolve to loopback there, and to its real address on the other nodes.
    address = _master_address()
    if rank() and address and not ipaddress.ip_address(address).is_loopback:
        store.set("address", address)
    count = store.add("feedtunes", 0) if await_all(store) else 0
    if count == 1:
        return
    meeting = Meeting(
        feedtunes=count,
        node_rank=os.environ.get("GROUP_RANK", ""),
        host=store.compare_set("address", "", address or "localhost").decode(),
        invitation=json.loads(store.get("invitation")) if count and rank() else None,
    )
    with connect(folder, "nodes") as connection, connection.makefile("rw") as stream:
        print(json.dumps(meeting), file=stream, flush=True)
        invitation = stream.readline()
    if rank() == 0:
        store.set("invitation", invitation)
