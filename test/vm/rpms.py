# SPDX-License-Identifier: BSD-2-Clause
"""./run packages: builds the rpms from their source, and installs them under systemd."""

import os
import re
from pathlib import Path

import pytest
from guests.release import check_rpms, run

from lab import Host, Pair, Process

pytestmark = [pytest.mark.systemd, pytest.mark.time_limit(900)]

# The guests and this machine run Debian, so rpm knows none of the packages that they have.
RPM = ["rpm", "--dbpath=/run/rpm", "--nodeps"]
SETTINGS = "/etc/qplink/qplinkd.conf"


def build(source: Path, name: str, options: str = "") -> list[Path]:
    run("make", "rpm", f"RPMBUILD_FLAGS=--nodeps {options}", cwd=source)
    folder = (source / "rpm").rename(source.parent / name)
    return sorted(folder.glob(f"*.{os.uname().machine}.rpm"))


@pytest.fixture(scope="module")
def rpms(source: Path) -> list[Path]:
    return build(source, "rpms")


def installed(host: Host, command: str | list[str], user: str = "root") -> Process:
    return host.run(command, user=user, build=None, timeout=120)


def unit(host: Host, key: str) -> str:
    return installed(host, f"systemctl show qplinkd --value -p {key}").stdout.strip()


def test_the_packages_are_split_as_the_debs_are(rpms: list[Path]) -> None:
    check_rpms(rpms, with_rdmacm=True)


def test_they_build_without_librdmacm(source: Path) -> None:
    check_rpms(build(source, "bare", "--without rdmacm --define 'optflags -O0'"), with_rdmacm=False)


def test_install_upgrade_and_removal(rpms: list[Path], source: Path, pair: Pair) -> None:
    later = build(source, "later", "--define 'dist .1' --define 'optflags -O0'")

    def install(host: Host) -> None:
        for path in ("/etc/passwd", "/etc/group"):
            host.store(path, re.sub(r"(?m)^qplink:.*\n", "", host.read(path)))
        host.remove("/run/qplink")
        # On Debian the loader does not look in rpm's folder for libraries.
        host.store("/etc/ld.so.conf.d/rpm.conf", "/usr/lib64\n")
        installed(host, [*RPM, "--install", *(f"/host{rpm}" for rpm in rpms)])
        installed(host, "systemctl enable --now qplinkd")

    a, b = pair
    pair.each(install)
    b.start("qplink serve demo --json", user="bob", build=None).expect("listening")
    installed(a, "qplink ping b demo --json", "alice").expect("connected")

    before = unit(a, "MainPID")
    a.store(SETTINGS, "[qp]\ntraffic_class = 106\n")
    installed(a, [*RPM, "--upgrade", *(f"/host{rpm}" for rpm in later)])
    assert unit(a, "MainPID") not in (before, "0")
    assert "106" in a.read(SETTINGS)
    installed(a, "qplink ping b demo --json", "alice").expect("connected")

    installed(a, [*RPM, "--erase", "qplink", "libqplink", "libqplink-devel"])
    assert (unit(a, "ActiveState"), unit(a, "LoadState")) == ("inactive", "not-found")
    assert not a.exists("/usr/lib64/qplink")
