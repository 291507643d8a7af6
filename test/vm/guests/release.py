# SPDX-License-Identifier: BSD-2-Clause
"""Builds qplink as its users do, outside the checkout: from a clone, a tarball and as packages.

The builds that the chosen tests need start with the session, one after another and at the lowest
priority, so they take the time that the guests leave idle. Nothing is optimised, since what is
tested is the route and not the code's speed.
"""

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from lab import CHECKOUT

Builds = Mapping[str, Future[Path]]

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
    done = subprocess.run(
        ["nice", "-n", "19", *argv], cwd=cwd, env=variables, capture_output=True, text=True
    )
    output = f"{done.stdout[-3000:]}\n{done.stderr[-5000:]}"
    assert done.returncode == 0, f"{' '.join(argv)} failed in {cwd}:\n{output}"
    return done.stdout


def check_rpms(files: Iterable[Path], with_rdmacm: bool) -> None:
    """Checks the split into packages, and what they provide and require."""
    rpms = {file.name.rsplit("-", 2)[0]: file for file in files}

    def query(option: str, *names: str) -> list[str]:
        return run("rpm", "-qp", option, *map(rpms.get, names), cwd=CHECKOUT).splitlines()

    def file_names(name: str) -> set[str]:
        return {Path(path).name for path in query("--list", name)}

    assert rpms.keys() == {"qplink", "libqplink", "libqplink-devel"}
    assert {"qplinkd", "qplinkd.service", "qplink.lua", "qplink.7"} <= {
        name.removesuffix(".gz") for name in file_names("qplink")
    }
    assert "libqplink.so.1" in file_names("libqplink")
    assert {"qplink.h", "qplink.pc", "libqplink.so"} <= file_names("libqplink-devel")
    assert ("librdmacm.so.1" in file_names("qplink")) == with_rdmacm
    provided, required = query("--provides", *rpms), query("--requires", *rpms)
    assert [line for line in provided if "rdmacm" in line] == []
    assert any("librdmacm" in line for line in required) == with_rdmacm
    assert {line for line in required if "qplink" in line} <= set(provided)


def _configured_clone(folder: Path) -> Path:
    """Commits the checkout's files as they are now to a new repository, and clones its URL."""
    origin, source = folder / "origin.git", folder / "clone"
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    snapshot = [*git, f"--git-dir={origin}", f"--work-tree={CHECKOUT}"]
    env = {"GIT_CONFIG_GLOBAL": os.devnull}
    folder.chmod(0o755)  # for the guests' users
    run(*git, "init", "--quiet", "--bare", origin, cwd=folder, env=env)
    run(*snapshot, "add", "--all", cwd=CHECKOUT, env=env)
    run(*snapshot, "commit", "--quiet", "--message=Snapshot", cwd=CHECKOUT, env=env)
    run(*git, "clone", "--quiet", origin.as_uri(), source, cwd=folder, env=env)
    run("autoreconf", "-i", cwd=source)
    run("./configure", *QUICK, f"--prefix={folder / 'installed'}", cwd=source)
    return source


def _install_clone(source: Path) -> Path:
    run("make", JOBS, "install", cwd=source)
    return source.parent / "installed"


def _install_tarball(source: Path) -> Path:
    """Runs `make distcheck`, and returns the prefix in which that installs the tarball.

    distcheck removes what it installs, so in place of making DVI files it installs a second
    copy, which is then moved to where it belongs. Of the tests, which ./run has run already, it
    builds and runs one.
    """
    copy = source.parent / "copy"
    run(
        "make",
        JOBS,
        "distcheck",
        f"DISTCHECK_CONFIGURE_FLAGS={' '.join(QUICK)}",
        f"AM_DISTCHECK_DVI_TARGET=install DESTDIR={copy}",
        "check_PROGRAMS=conf/describe",
        "TESTS=conf/check-current.sh",
        cwd=source,
    )
    kept = next(copy.rglob("_inst"))
    prefix = "/" / kept.relative_to(copy)
    prefix.parent.mkdir()
    return kept.rename(prefix)


def _make_packages(source: Path) -> Path:
    quick = {"DEB_BUILD_OPTIONS": "noopt noautodbgsym", "DEB_CFLAGS_STRIP": "-g"}
    run("make", "deb", cwd=source, env=quick)
    return source / "deb"


def _lint_packages(source: Path) -> Path:
    report, debs = source.parent / "lintian.txt", source.glob("deb/*.deb")
    report.write_text(run("lintian", "--allow-root", "--fail-on=none", *debs, cwd=source))
    return report


# By the fixture that needs each. The tarball's prefix lies in the folder that `make deb` clears.
STEPS: Mapping[str, Callable[[Path], Path]] = {
    "packages": _make_packages,
    "clone_prefix": _install_clone,
    "tarball_prefix": _install_tarball,
    "lintian_report": _lint_packages,
}


@pytest.fixture(scope="session", autouse=True)
def _builds(request: pytest.FixtureRequest) -> Iterator[Builds]:
    used = {name for item in request.session.items for name in getattr(item, "fixturenames")}
    builds: dict[str, Future[Path]] = {}

    def build(name: str) -> Path:
        return STEPS[name](builds["source"].result())

    with TemporaryDirectory(prefix="qplink-") as folder, ThreadPoolExecutor(1) as background:
        if used & {"source", *STEPS}:
            builds["source"] = background.submit(_configured_clone, Path(folder))
        for name in filter(used.__contains__, STEPS):
            builds[name] = background.submit(build, name)
        yield builds
        background.shutdown(cancel_futures=True)


@pytest.fixture(scope="session")
def source(_builds: Builds) -> Path:
    """The clone, in which the others are built."""
    return _builds["source"].result()


@pytest.fixture(scope="session")
def clone_prefix(_builds: Builds) -> Path:
    return _builds["clone_prefix"].result()


@pytest.fixture(scope="session")
def tarball_prefix(_builds: Builds) -> Path:
    return _builds["tarball_prefix"].result()


@pytest.fixture(scope="session")
def packages(_builds: Builds) -> list[Path]:
    return sorted(_builds["packages"].result().glob("*.deb"))


@pytest.fixture(scope="session")
def lintian_report(packages: list[Path], _builds: Builds) -> str:
    return _builds["lintian_report"].result().read_text()
