# SPDX-License-Identifier: BSD-2-Clause
"""Finds a build's programs and libraries, without libtool's wrappers."""

import os
from functools import cache
from pathlib import Path

from .errors import LabError

CHECKOUT = Path(__file__).resolve().parents[3]
VARIABLES = {"plain": "QPLINK_BUILD", "asan": "QPLINK_BUILD_ASAN", "tsan": "QPLINK_BUILD_TSAN"}
STAGED_FOLDERS = ("daemon", "lib", "test/harness", "test/loopback", "test/bench")


def build_folder(build: str = "plain") -> Path:
    """Where a build lies on the build machine."""
    if folder := os.environ.get(VARIABLES[build]):
        return Path(folder).resolve()
    if build != "plain":
        raise LabError(f"there is no {build} build: set {VARIABLES[build]}")
    return CHECKOUT / "build"


def _is_binary(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.X_OK) or path.name.startswith("lt-"):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


@cache
def binaries(build: str) -> dict[str, Path]:
    """Each by the name that it gets in a host: bin/NAME or lib/NAME."""
    paths = (path for part in STAGED_FOLDERS for path in (build_folder(build) / part).rglob("*"))
    return {
        f"{'lib' if '.so' in path.suffixes else 'bin'}/{path.name}": path
        for path in sorted(filter(_is_binary, paths))
    }
