# SPDX-License-Identifier: BSD-2-Clause
"""Builds qplink as its users do, outside the checkout: from a clone, a tarball and as packages.

Nothing is optimised, since what is tested is the route and not the code's speed.
"""

import os
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

from lab import CHECKOUT, build_folder

JOBS = f"-j{os.cpu_count()}"
QUICK = ["--quiet", "--disable-dependency-tracking", "CFLAGS=-O0"]
# What ./run or a calling make has set must not help these builds.
INHERITED = ("GIT_", "MAKE", "MFLAGS", "QPLINK_", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH")


def run(*command: object, cwd: Path, env: Mapping[str, object] | None = None) -> str:
    """Runs a command on the build machine, and returns its output."""
    __tracebackhide__ = True
    variables = {key: text for key, text in os.environ.items() if not key.startswith(INHERITED)}
    variables |= {key: str(value) for key, value in (env or {}).items()}
    argv = [str(word) for word in command]
    done = subprocess.run(argv, cwd=cwd, env=variables, capture_output=True, text=True)
    output = f"{done.stdout[-3000:]}\n{done.stderr[-5000:]}"
    assert done.returncode == 0, f"{' '.join(argv)} failed in {cwd}:\n{output}"
    return done.stdout


def clone(folder: Path) -> Path:
    """Commits the checkout's files as they are now to a new repository, and clones its URL."""
    origin = folder / "origin.git"
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    snapshot = [*git, f"--git-dir={origin}", f"--work-tree={CHECKOUT}"]
    env = {"GIT_CONFIG_GLOBAL": os.devnull}
    run(*git, "init", "--quiet", "--bare", origin, cwd=folder, env=env)
    run(*snapshot, "add", "--all", cwd=CHECKOUT, env=env)
    run(*snapshot, "commit", "--quiet", "--message=Snapshot", cwd=CHECKOUT, env=env)
    run(*git, "clone", "--quiet", origin.as_uri(), "clone", cwd=folder, env=env)
    return folder / "clone"


def install_clone(source: Path) -> Path:
    """Returns the prefix."""
    prefix = source.parent / "installed"
    run("autoreconf", "-i", cwd=source)
    run("./configure", *QUICK, f"--prefix={prefix}", cwd=source)
    run("make", JOBS, "install", cwd=source)
    return prefix


def install_tarball(source: Path) -> Path:
    """Runs `make distcheck`, and returns the prefix in which that installs the tarball.

    distcheck removes what it installs, so in place of making DVI files it installs a second
    copy, which is then put back. It builds every test but runs only one: ./run has run them all.
    """
    copy = source.parent / "copy"
    run(
        "make",
        JOBS,
        "distcheck",
        f"DISTCHECK_CONFIGURE_FLAGS={' '.join(QUICK)}",
        f"AM_DISTCHECK_DVI_TARGET=install DESTDIR={copy}",
        "TESTS=conf/check-current.sh",
        cwd=source,
    )
    kept = next(copy.rglob("_inst"))
    prefix = "/" / kept.relative_to(copy)
    prefix.parent.mkdir()
    return kept.rename(prefix)


def tarball_files(source: Path) -> set[str]:
    with tarfile.open(next(source.glob("qplink-*.tar.gz"))) as tarball:
        return {name.partition("/")[2] for name in tarball.getnames()}


def packages() -> list[Path]:
    """Runs `make deb`, unless $QPLINK_PACKAGES names a folder of ready-made packages."""
    if folder := os.environ.get("QPLINK_PACKAGES"):
        return sorted(Path(folder).resolve().glob("*.deb"))
    quick = {"DEB_BUILD_OPTIONS": "noopt noautodbgsym", "DEB_CFLAGS_STRIP": "-g"}
    run("make", "deb", cwd=build_folder(), env=quick)
    return sorted((build_folder() / "deb").glob("*.deb"))
