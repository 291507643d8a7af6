# SPDX-License-Identifier: BSD-2-Clause
"""Installing from a clone and from the tarball, and building programs against the result."""

import re
import tarfile

import pytest
from guests.release import check_rpms, run


def letters(text):
    return re.sub(r"[^A-Za-z]", "", text)


@pytest.fixture(scope="module")
def prefixes(clone_prefix, tarball_prefix):
    return {"clone": clone_prefix, "tarball": tarball_prefix}


def test_the_tarball_has_every_file(source, prefixes):
    tracked = set(run("git", "ls-files", cwd=source).splitlines())
    with tarfile.open(next(source.glob("qplink-*.tar.gz"))) as tarball:
        shipped = {name.partition("/")[2] for name in tarball.getnames()}

    assert "doc/operating.md" in tracked
    assert not tracked - shipped, "add these to a _SOURCES list or to EXTRA_DIST"


def test_git_ignores_all_that_a_build_leaves(source, prefixes):
    assert run("git", "status", "--porcelain", cwd=source) == ""


def test_every_page_of_the_manual_is_installed(source, prefixes):
    pages = {page.name for page in source.glob("doc/*.md")}

    for prefix in prefixes.values():
        assert {page.name for page in prefix.glob("share/doc/qplink/*.md")} == pages


def test_the_rpm_spec_shares_out_all_that_is_installed(source, prefixes, tmp_path):
    """It packs the clone's build. `./run packages` builds the rpms from their source."""
    prefix, root = prefixes["clone"], tmp_path / "root"
    run("make", "conf/rpm/qplink.spec", "install", f"DESTDIR={root}", cwd=source)
    run("find", root, "-name", "*.la", "-delete", cwd=source)
    spec = source / "conf/rpm/qplink.spec"
    # With --short-circuit, rpmbuild does not copy the licence itself.
    version = run("rpmspec", "--query", "--srpm", "--qf=%{VERSION}", spec, cwd=source)
    licences = f"{root}{prefix}/share/licenses/libqplink-{version}"
    run("install", "-D", "-m644", "-t", licences, "LICENSE", cwd=source)
    folders = {"prefix": "", "sysconfdir": "etc", "docdir": "share/doc", "mandir": "share/man"}
    folders |= {"datadir": "share", "libdir": "lib", "bindir": "bin", "sbindir": "sbin"}
    folders |= {"includedir": "include"}
    options = [f"--define=_{name} {prefix / folder}" for name, folder in folders.items()]
    options += [f"--define=_topdir {tmp_path}", f"--buildroot={root}", "--noclean"]

    # rpmbuild fails if a file is in no package, or if a package names one that is not there.
    run("rpmbuild", "-bb", "--short-circuit", "--nodeps", *options, spec, cwd=source)

    check_rpms(tmp_path.glob("RPMS/*/*.rpm"), with_rdmacm=True)


def test_the_rpm_spec_asks_for_every_library(source, prefixes):
    run("make", "conf/rpm/qplink.spec", cwd=source)
    asked = run("rpmspec", "--query", "--buildrequires", "conf/rpm/qplink.spec", cwd=source)
    checked = re.findall(
        r"PKG_CHECK_MODULES\(\[\w+\], \[(.*?)\]", (source / "configure.ac").read_text()
    )

    named = {re.sub(r"pkgconfig\((.*)\)|-devel", r"\1", line) for line in asked.splitlines()}
    assert set(checked) - named == {"cmocka"}


def test_every_exported_call_has_a_man_page(tarball_prefix):
    prefix = tarball_prefix
    symbols = run("nm", "--dynamic", "--defined-only", "lib/libqplink.so", cwd=prefix)
    calls = set(re.findall(r" T (\w+)", symbols))  # A call can have several versions.
    manuals = prefix / "share/man"
    overview = (manuals / "man7/qplink.7").read_text()

    assert "qplink_connect" in calls
    assert sorted(calls) == sorted(page.stem for page in (manuals / "man3").iterdir())
    for call in calls:
        page = run("soelim", f"man3/{call}.3", cwd=manuals)
        assert f"\\fB{call}(" in page.partition(".SH DESCRIPTION")[0], "not in the synopsis"
        assert re.search(rf"^\.SS .*\b{call}\(\).*\n(?!\.S[SH])", page, re.M), "not described"
        assert "#include <qplink.h>" in page
        assert f"\\fB{call}\\fR(3)" in overview


def test_the_man_pages_have_every_word_of_the_contracts(tarball_prefix):
    prefix = tarball_prefix
    headers = [path.read_text() for path in prefix.glob("include/**/*.h")]
    contracts = "".join(text.partition("\n#define ")[2] for text in headers)
    pages = "".join(page.read_text() for page in prefix.glob("share/man/man[37]/*"))
    printed = letters(re.sub(r"\\f.|\\\(aq|\n\.PP", "", pages))

    lines = re.findall(r"^(?:/\*| \*|#define) (.+)", contracts, re.M)

    assert len(lines) > 50
    assert [line for line in lines if letters(line) not in printed] == []


def test_the_overview_has_every_reason(tarball_prefix):
    prefix = tarball_prefix
    header = (prefix / "include/qplink/types.h").read_text()
    overview = (prefix / "share/man/man7/qplink.7").read_text()

    listed = re.findall(r'^\.BR (\w+) " \(\\-E[A-Z]+\)"$', overview, re.M)

    assert ["none", *listed] == [name.lower() for name in re.findall(r"_REASON_(\w+) =", header)]


@pytest.mark.parametrize("origin", ["clone", "tarball"])
def test_examples_build_with_pkg_config_and_connect(pair, a, b, prefixes, origin):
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

    pair.each(lambda host: host.daemon(**installed))
    b.start("server echo", user="bob", **installed).expect_line("^listening$")

    for client in ("c-client", "c++-client"):
        answer = a.run([client, "b", "echo", client], user="alice", **installed)
        assert answer.stdout == f"{client}\n"


def test_a_program_that_opens_librdmacm_itself_gets_the_replacement(a, tarball_prefix):
    shared = f"/host{tarball_prefix}"
    script = "import ctypes; ctypes.CDLL('librdmacm.so.1').rdma_create_event_channel()"
    env = {
        "LD_LIBRARY_PATH": f"{shared}/lib/qplink/rdmacm:{shared}/lib",
        "QPLINK_SOCKET": "/tmp/no",
    }

    program = a.run(["/usr/bin/python3", "-c", script], build=None, env=env)

    assert re.search("^qplink: .*/tmp/no", program.stderr)
