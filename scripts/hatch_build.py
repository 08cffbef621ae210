"""Puts the binary into the wheel, and gives that the tag of the binary's platform."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
NOTICES = "THIRD_PARTY_NOTICES.txt"


class BinaryHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if shutil.which("go") is None:
            raise RuntimeError(
                "building feedtune needs Go and a C compiler;"
                " install them, or install a wheel that was built elsewhere"
            )
        system, architecture = subprocess.check_output(
            ["go", "env", "GOOS", "GOARCH"], cwd=self.root, text=True
        ).split()
        if system != "linux" or architecture not in MACHINES:
            raise RuntimeError(
                "the wheel is for Linux on x86-64 or arm64; elsewhere use go install"
            )
        self._folder = tempfile.TemporaryDirectory()
        place = os.path.join(self.root, "python") if version == "editable" else self._folder.name
        binary = os.path.join(place, "feedtune", "bin", "feedtune")
        subprocess.run(["bash", "scripts/build-static.sh", binary], cwd=self.root, check=True)
        if version != "editable":
            build_data["force_include"][binary] = "feedtune/bin/feedtune"
            notices = os.path.join(os.path.dirname(binary), NOTICES)
            build_data["extra_metadata"][notices] = NOTICES
        # It is static, and so runs with any C library.
        platforms = "manylinux_2_17", "manylinux2014", "musllinux_1_1"
        tag = ".".join(f"{platform}_{MACHINES[architecture]}" for platform in platforms)
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
