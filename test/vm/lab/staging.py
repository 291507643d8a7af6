# SPDX-License-Identifier: BSD-2-Clause
"""Copies a build's programs and libraries into a guest's memory, without libtool's wrappers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import LabError

if TYPE_CHECKING:
    from .guest import Guest

CHECKOUT = Path(__file__).resolve().parents[3]
VARIABLES = {"plain": "QPLINK_BUILD", "asan": "QPLINK_BUILD_ASAN", "tsan": "QPLINK_BUILD_TSAN"}
STAGED_FOLDERS = ("daemon", "lib", "test/vm", "test/bench")


def build_folder(build: str = "plain") -> Path:
    """Where a build lies on the build machine."""
    if folder := os.environ.get(VARIABLES[build]):
        return Path(folder).resolve()
    if build != "plain":
        raise LabError(f"there is no {build} build: set {VARIABLES[build]}")
    return CHECKOUT / "build"


def prefix(build: str) -> str:
    """Where a build's bin/ and lib/ lie in a guest."""
    return f"/opt/lab/{build}"


def _binaries(folder: Path) -> Iterator[Path]:
    for part in STAGED_FOLDERS:
        for path in sorted((folder / part).rglob("*")):
            if path.is_file() and os.access(path, os.X_OK) and not path.name.startswith("lt-"):
                with path.open("rb") as file:
                    if file.read(4) == b"\x7fELF":
                        yield path


@cache
def _manifest(build: str) -> dict[str, list[str]]:
    """Maps each file under the prefix to its source and that source's version."""
    manifest = {}
    for path in _binaries(build_folder(build)):
        kind = "lib" if ".so" in path.suffixes else "bin"
        manifest[f"{kind}/{path.name}"] = [f"/host{path}", str(path.stat().st_mtime_ns)]
    return manifest


def stage(guest: Guest, build: str) -> None:
    """Brings the guest's copy up to date, touching only what differs."""
    root = prefix(build)
    record = f"{root}/manifest"
    wanted = _manifest(build)
    present = json.loads(guest.read(record)) if guest.exists(record) else {}
    if wanted == present:
        return
    for name in present.keys() - wanted.keys():
        guest.remove(f"{root}/{name}")
    # Should the copy be cut short, the next run must trust none of the files that it touched.
    unchanged = {name: source for name, source in wanted.items() if present.get(name) == source}
    guest.store(record, json.dumps(unchanged))
    for kind in ("bin", "lib"):
        guest.mkdir(f"{root}/{kind}")
        sources = [wanted[name][0] for name in wanted.keys() - unchanged if name.startswith(kind)]
        if sources:
            guest.run(["busybox", "cp", "-fp", *sources, f"{root}/{kind}"], build=None)
    guest.store(record, json.dumps(wanted))
