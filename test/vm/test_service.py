# SPDX-License-Identifier: BSD-2-Clause
"""The Debian packages, and the service that they start, on guests that run systemd."""

import json
import re
from contextlib import contextmanager

import pytest
from guests import release
from lab import CHECKOUT, wait_until
from support import Puppet, connect, wait_for_status

pytestmark = pytest.mark.systemd

CONNECTIONS = 8
DROP_IN = "/etc/qplink/qplinkd.conf.d/test.conf"
# An empty database spares the emulated dpkg from reading the lists of all other packages, and
# from running their triggers. The dependencies are checked on the build machine.
DPKG = ["dpkg", "--admindir=/run/dpkg", "--force-depends", "--force-unsafe-io"]


def run(host, command, **options):
    return host.run(command, build=None, timeout=80, **options)


def install(host, packages):
    run(host, [*DPKG, "--install", *(f"/host{package}" for package in packages)])


def show(host, *names):
    lines = run(host, ["systemctl", "show", "qplinkd", "-p", ",".join(names)]).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def main_pid(host):
    return int(show(host, "MainPID")["MainPID"])


def journal(host):
    """Maps the daemon's messages to their priorities."""
    lines = run(host, "journalctl --identifier=qplinkd --output=json").stdout.splitlines()
    return {entry["MESSAGE"]: int(entry["PRIORITY"]) for entry in map(json.loads, lines)}


def logged(host, pattern):
    """Waits for a message, and returns its priority."""
    found = wait_until(lambda: [p for text, p in journal(host).items() if re.search(pattern, text)])
    return found[-1]


def application(host, user):
    """One that uses the installed library."""
    puppet = Puppet(host, user, env={"LD_LIBRARY_PATH": ""})
    assert re.search(r" /usr/lib/\S+/libqplink\.so", host.read(f"/proc/{puppet.process.pid}/maps"))
    return puppet


def first_install(host, packages):
    """Undoes what the lab has prepared, so that the packages must do it, and installs them."""
    for path in ("/etc/passwd", "/etc/group"):
        host.store(path, re.sub(r"(?m)^qplink:.*\n", "", host.read(path)))
    host.remove("/run/qplink")
    host.remove("/usr/sbin/policy-rc.d")  # In a container it forbids starting services.
    host.store("/run/dpkg/status", "")
    for folder in ("info", "updates"):
        host.mkdir(f"/run/dpkg/{folder}")
    install(host, packages)


@pytest.fixture(scope="module")
def service(packages, pair):
    pair.each(lambda host: first_install(host, packages))


@pytest.fixture
def server(service, b):
    return application(b, "bob").serve()


@pytest.fixture
def client(service, a):
    return application(a, "alice")


@contextmanager
def nothing_lost(client, server):
    """Keeps checked traffic going on established connections, and then makes one more."""
    assert client.connect_many(server, CONNECTIONS) == {"ready": CONNECTIONS}
    client.start_traffic(pause_ms=200)
    yield
    wait_for_status(server.host, listeners=1, connections=CONNECTIONS, orphans=0)
    traffic = client.sweep()
    assert traffic["sweeps"] > 1 and traffic["unanswered"] == 0
    assert traffic["answered"] == traffic["sweeps"] * CONNECTIONS
    assert client.connect_many(server, 1) == {"ready": 1}
    for end in (client, server.puppet):
        totals = end.totals()
        assert (totals["disconnected"], totals["failed"], totals["work_errors"]) == (0, 0, 0)


def test_lintian_finds_no_error(packages, lintian_report):
    names = [package.name.partition("_")[0] for package in packages]

    assert names == ["libqplink-dev", "libqplink1", "qplink"]
    assert not re.findall(r"(?m)^E: .*", lintian_report)


def test_the_dependencies_can_be_met(packages):
    release.run(
        "apt-get", "install", "--simulate", "--no-install-recommends", *packages, cwd=CHECKOUT
    )


def test_an_ordinary_user_connects_once_the_packages_are_in(a, b, service):
    serve = b.start("qplink serve demo --json", user="bob", build=None)
    serve.expect("listening")

    ping = run(a, "qplink ping b demo --json", user="alice")

    assert ping.expect("connected")["driven_by"] == "daemon"
    unit = show(b, "ActiveState", "UnitFileState", "MainPID")
    assert (unit["ActiveState"], unit["UnitFileState"]) == ("active", "enabled")
    process = b.read(f"/proc/{unit['MainPID']}/status")
    uid = re.search(r"(?m)^qplink:x:(\d+):", b.read("/etc/passwd"))[1]
    assert f"Uid:\t{uid}\t" in process and "CapBnd:\t0000000000000000" in process
    assert set(journal(b).values()) == {6}, "the sandbox must cause no warning"


def test_the_exposure_is_at_most_1_6(b, service):
    report = run(b, "systemd-analyze security qplinkd.service").stdout

    assert float(re.search(r"Overall exposure level .*: ([\d.]+)", report)[1]) <= 1.6, report


def test_reload_loses_nothing_and_shows_in_the_journal(b, client, server):
    pid = main_pid(b)
    with nothing_lost(client, server):
        b.write(DROP_IN, "[qp]\nretry_count = 3\n")
        run(b, "systemctl reload qplinkd", status=1)
        b.store(DROP_IN, "[qp]\nretry_cnt = 3\n[daemon]\nworkers = 2\n")
        run(b, "systemctl reload qplinkd")

        assert logged(b, "^settings reloaded") == 6
        unit = show(b, "StatusText", "MainPID")
    priorities = journal(b)

    assert unit["StatusText"].startswith(f"{CONNECTIONS} connections")
    assert int(unit["MainPID"]) == pid
    assert [p for text, p in priorities.items() if "workers" in text] == [4]
    assert [p for text, p in priorities.items() if "test.conf:2:" in text] == [3]
    assert connect(client, server.puppet.listen())[1].qp.retry_cnt == 3


def test_restart_loses_nothing(pair, b, client, server):
    pid = main_pid(b)
    with nothing_lost(client, server):
        pair.each(lambda host: run(host, "systemctl restart qplinkd"))

    assert main_pid(b) != pid


def test_reinstalling_loses_nothing_and_keeps_the_settings(b, packages, client, server):
    conffile = "/etc/qplink/qplinkd.conf"
    edited = b.read(conffile).replace("#rnr_retry = 7", "rnr_retry = 2")
    b.write(conffile, edited)
    pid = main_pid(b)
    with nothing_lost(client, server):
        install(b, [package for package in packages if "-dev_" not in package.name])

    assert main_pid(b) != pid
    assert connect(client, server.puppet.listen())[1].qp.rnr_retry == 2


def test_a_key_given_as_a_credential_authenticates_peers(a, b, pair, service):
    """It stays in force for the tests that follow."""
    key = "/etc/credstore/qplink.key"
    a.mkdir("/etc/credstore")
    run(a, ["qplink", "keygen", key])
    b.store(key, a.read(key), mode=0o600)

    pair.each(lambda host: run(host, "systemctl restart qplinkd"))

    _, acceptor = connect(application(a, "alice"), application(b, "bob").listen())
    assert acceptor.info.authenticated
    run(b, "systemctl reload qplinkd")


def test_the_watchdog_replaces_a_frozen_daemon(b, client, server):
    assert show(b, "WatchdogUSec") == {"WatchdogUSec": "30s"}
    b.write("/run/systemd/system/qplinkd.service.d/test.conf", "[Service]\nWatchdogSec=4s\n")
    b.sh("systemctl daemon-reload; systemctl restart qplinkd", build=None)
    wait_for_status(b, listeners=1)
    pid = main_pid(b)

    with nothing_lost(client, server):
        run(b, ["kill", "-STOP", pid])
        wait_until(lambda: not b.exists(f"/proc/{pid}"), "the watchdog")
        wait_until(lambda: show(b, "ActiveState")["ActiveState"] == "active", "a new daemon")

    assert show(b, "NRestarts") == {"NRestarts": "1"}
    assert "Watchdog timeout" in run(b, "journalctl --unit=qplinkd --output=cat").stdout
