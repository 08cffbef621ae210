# /// script
# dependencies = ["deeplake==4.7.4"]
# [tool.feedtune]
# imports = ["deeplake", "torch", "PIL"]
# modes = ["s3", "filter", "ranks"]
# ///
"""Deep Lake 4, the successor of Hub, under a DataLoader."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import deeplake
from torch.utils.data import DataLoader, Subset

from feedtune_compare.data import Data
from feedtune_compare.source import Source


def write(source: Source, folder: Path) -> None:
    lake = deeplake.create(str(folder))
    lake.add_column("jpeg", deeplake.types.Bytes())
    lake.add_column("label", deeplake.types.Int64())
    for _, samples in source.shards():
        lake.append({"jpeg": [s.jpeg for s in samples], "label": [s.label for s in samples]})
    lake.commit()


def make_loader(data: Data, num_workers: int = 0, prefetch_factor: int | None = None) -> Any:
    lake = deeplake.open_read_only(data.location, creds=_credentials() if data.is_remote else None)
    rows = lake.pytorch(transform=lambda row: (data.decode(row["jpeg"]), int(row["label"])))
    return DataLoader(
        Subset(rows, data.indices()),
        data.batch_size,
        shuffle=True,
        num_workers=num_workers,
        prefetch_factor=prefetch_factor,
    )


def _credentials() -> dict[str, str] | None:
    """It reads no AWS_ENDPOINT_URL by itself."""
    if "AWS_ENDPOINT_URL" not in os.environ:
        return None
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION")
    given = {name.lower(): os.environ[name] for name in names if os.environ.get(name)}
    return {"aws_region": "us-east-1", "endpoint_url": os.environ["AWS_ENDPOINT_URL"], **given}
