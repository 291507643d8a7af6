# SPDX-License-Identifier: BSD-2-Clause
"""Installing from a clone and from the tarball, and building programs against the result."""

import re
import tempfile
from pathlib import Path

import pytest
from support import release
from support.release import run

ONLY_FOR_THE_REPOSITORY = {".gitignore", ".ci/run"}


@pytest.fixture(scope="module")
def source():
    with tempfile.TemporaryDirectory(prefix="qplink-") as folder:
        Path(folder).chmod(0o755)  # for the guests' users
        yield release.clone(Path(folder))


@pytest.fixture(scope="module")
def prefixes(source):
    return {"clone": release.install_clone(source), "tarball": release.install_tarball(source)}


def test_the_tarball_has_every_file(source, prefixes):
    tracked = set(run("git", "ls-files", cwd=source).splitlines())

    missing = tracked - release.tarball_files(source) - ONLY_FOR_THE_REPOSITORY

    assert not missing, "add these to a _SOURCES list or to EXTRA_DIST"


def test_every_exported_call_has_a_man_page(prefixes):
    prefix = prefixes["tarball"]
    symbols = run("nm", "--dynamic", "--defined-only", "lib/libqplink.so", cwd=prefix)
    calls = re.findall(r" T (\w+)", symbols)
    manuals = prefix / "share/man"
    overview = (manuals / "man7/qplink.7").read_text()

    assert "qplink_connect" in calls
    assert sorted(calls) == sorted(page.stem for page in (manuals / "man3").iterdir())
    for call in calls:
        page = run("soelim", f"man3/{call}.3", cwd=manuals)
        assert f"\\fB{call}(" in page.partition(".SH DESCRIPTION")[0], "not in the synopsis"
        assert re.search(rf"^\.SS .*\b{call}\(\)", page, re.M), "not in the description"
        assert f"\\fB{call}\\fR(3)" in overview


def test_the_man_pages_have_every_word_of_the_contracts(prefixes):
    prefix = prefixes["tarball"]
    header = (prefix / "include/qplink.h").read_text().partition("#define QPLINK_H")[2]
    pages = "".join(page.read_text() for page in (prefix / "share/man/man3").iterdir())
    printed = "".join(re.findall(r"[A-Za-z]", re.sub(r"\\f.|\\\(aq|\n\.PP", "", pages)))

    for line in re.findall(r"^(?:/\*| \*) (.+)", header, re.M):
        assert "".join(re.findall(r"[A-Za-z]", line)) in printed, line


def test_the_overview_has_every_reason(prefixes):
    prefix = prefixes["tarball"]
    header = (prefix / "include/qplink/types.h").read_text()
    overview = (prefix / "share/man/man7/qplink.7").read_text()

    listed = re.findall(r'^\.BR (\w+) " \(\\-E[A-Z]+\)"$', overview, re.M)

    assert ["none", *listed] == [name.lower() for name in re.findall(r"_REASON_(\w+) =", header)]


@pytest.mark.parametrize("origin", ["clone", "tarball"])
def test_examples_build_with_pkg_config_and_connect(a, b, prefixes, origin):
    prefix = prefixes[origin]
    env = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "qplink", cwd=prefix, env=env).split()
    for program, example, compiler in (
        ("server", "server.c", ["cc"]),
        ("c-client", "client.c", ["cc"]),
        ("c++-client", "client.c", ["c++", "-x", "c++"]),
    ):
        example = f"share/doc/qplink/examples/{example}"
        run(*compiler, "-Wall", "-Werror", example, "-o", f"bin/{program}", *flags, cwd=prefix)
    shared = f"/host{prefix}"
    paths = {"PATH": f"{shared}/bin:{shared}/sbin", "LD_LIBRARY_PATH": f"{shared}/lib"}
    installed = {"build": None, "env": paths}

    a.daemon(**installed)
    b.daemon(**installed)
    b.start("server echo", user="bob", **installed).expect_line("^listening$")

    for client in ("c-client", "c++-client"):
        answer = a.run([client, "b", "echo", client], user="alice", **installed)
        assert answer.stdout == f"{client}\n"
