# SPDX-License-Identifier: BSD-2-Clause
"""A release's daemon, library and programs, mixed with this tree's on two Soft-RoCE guests.

`./run compat` builds the releases and runs this. Every process is started through `Build`, which
checks in its memory map that the intended program and library are the ones that run.
"""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import pytest

from lab import ROCE, together, wait_until
from support import Failure, Puppet, connect, fails, rows, wait_for_status, wait_until_empty
from support.groups import dial

RELEASES = re.findall(r"(?m)^[^#\s]+", Path(__file__).with_name("releases.txt").read_text())
LIBRARY = "libqplink.so.1"
TRANSPORTS = ("tcp", "ud")
KEYS = "qplink-keys 1\nkey 0000aaaa " + "0123456789abcdef" * 4 + "\n"
CONNECTIONS = 10


@dataclass(frozen=True)
class Build:
    """A folder in the guests, with the programs in bin/ and the library in lib/."""

    root: str

    @property
    def env(self):
        return {"PATH": f"{self.root}/bin", "LD_LIBRARY_PATH": f"{self.root}/lib"}

    def daemon(self, host, settings):
        daemon = host.daemon(settings, env=self.env)
        assert qplink_files(daemon.process) == {f"{self.root}/bin/qplinkd"}
        return daemon

    def take_over(self, daemon):
        """Starts this build's daemon in the place of one that has ended."""
        daemon.launch.env = self.env
        daemon.start()
        assert qplink_files(daemon.process) == {f"{self.root}/bin/qplinkd"}

    def application(self, host, library=None):
        """A program compiled against this build's header, on its own library or another's."""
        folder = f"{(library or self).root}/lib"
        puppet = Puppet(host, env={**self.env, "LD_LIBRARY_PATH": folder})
        assert qplink_files(puppet.process) == {f"{self.root}/bin/puppet", f"{folder}/{LIBRARY}"}
        return puppet


def qplink_files(process):
    maps = process.host.read(f"/proc/{process.pid}/maps")
    return set(re.findall(r"(?m)/\S*/(?:qplinkd|puppet|libqplink\.so\S*)$", maps))


@pytest.fixture(scope="module", params=RELEASES)
def old(request, pair):
    installed = Path(os.environ["QPLINK_RELEASES"], request.param, "root/usr/local")
    root = f"/tmp/release-{request.param}"
    sources = {
        f"{root}/bin/qplinkd": installed / "sbin/qplinkd",
        f"{root}/bin/puppet": installed / "bin/puppet",
        f"{root}/lib/{LIBRARY}": installed / "lib" / LIBRARY,
    }
    copy = "".join(f"install -D /host{source} {path}\n" for path, source in sources.items())
    # A guest caches the build machine's files, so the sums show that its copies are not stale.
    sums = "".join(
        f"{hashlib.sha256(source.read_bytes()).hexdigest()}  {path}\n"
        for path, source in sources.items()
    )
    pair.each(lambda host: host.sh(f"{copy}sha256sum -c", stdin=sums))
    return Build(root)


@pytest.fixture(scope="module")
def new(pair):
    paths = together(*(partial(host.library, LIBRARY) for host in pair))
    return Build(str(PurePosixPath(paths[0]).parents[1]))


def key_settings(pair, keyed):
    if not keyed:
        return {}
    for host in pair:
        host.write("/tmp/key", KEYS, mode=0o600, user="qplink")
    return {"security.key_file": "/tmp/key"}


def exercise(client, server, transport):
    """Accepts, uses and ends one connection, and rejects another. Returns both ends' info."""
    client.transport = transport
    listener = server.listen()
    ask = {"data": b"asked", "rd_in": 4, "rd_out": 2}
    caller, acceptor = connect(client, listener, ask, {"data": b"granted"})
    near, far = caller.info, acceptor.info
    assert (near.transport, far.transport) == (transport, transport)
    assert (near.data, far.data) == (b"granted", b"asked")
    assert (near.rd_in, near.rd_out, far.rd_in, far.rd_out) == (4, 2, 2, 4)
    caller.ping()
    acceptor.check_read(caller)
    caller.disconnect()
    acceptor.expect("disconnected", reason="peer_closed")

    refused = client.dial(listener)
    listener.request().reject(b"not now")
    refused.expect("failed", reason="rejected")
    assert refused.info.data == b"not now"

    for app in (client, server):
        app.reset()
    for app in (client, server):
        wait_until_empty(app)
    return near, far


@pytest.mark.parametrize("keyed", [False, True], ids=["no key", "key"])
@pytest.mark.parametrize("first_caller", ["old", "new"])
def test_an_old_daemon_and_a_new_one_call_each_other(pair, old, new, keyed, first_caller):
    """The first caller opens the channel and greets, which the two do in different ways."""
    settings = key_settings(pair, keyed)

    def start(build, host):
        build.daemon(host, settings)
        return build.application(host)

    apps = together(partial(start, old, pair.a), partial(start, new, pair.b))
    one, other = apps if first_caller == "old" else reversed(apps)
    for transport in TRANSPORTS:
        for client, server in ((one, other), (other, one)):
            _, acceptor = exercise(client, server, transport)
            assert bool(acceptor.authenticated) == keyed
    for app in apps:
        assert [peer["authenticated"] for peer in rows(app, "peers")] == [keyed]


def test_the_path_to_an_old_daemon_is_shown_as_unchecked(pair, old, new):
    old.daemon(pair.a, {}), new.daemon(pair.b, {})
    older, newer = old.application(pair.a), new.application(pair.b)
    for transport in TRANSPORTS:
        older.transport = newer.transport = transport
        called, _ = connect(newer, older.listen())
        _, accepted = connect(older, newer.listen())
        assert (called.info.path_state, accepted.info.path_state) == ("unchecked", "unchecked")


def test_an_old_library_takes_no_harm_from_news_of_its_path(pair, old, new):
    for host in pair:
        new.daemon(host, {})
    caller, acceptor = connect(old.application(pair.a), new.application(pair.b).listen())

    with pair.b.drop(ROCE):
        acceptor.expect("path_down")
        wait_until(lambda: rows(caller.puppet, "list")[0]["path_state"] == "dead", "the verdict")
    acceptor.expect("path_up")

    caller.ping()


@pytest.mark.parametrize("drive", ["daemon", "client"])
def test_a_pool_and_its_listener_need_nothing_of_the_daemon(pair, old, new, drive):
    for host in pair:
        old.daemon(host, {"qp.drive": drive})
    client, server = old.application(pair.a), new.application(pair.b)
    server.call("pool_open", count=1)
    listener = server.listen(pool=True)

    for _ in range(2):
        caller = client.dial(listener).ready()
        listener.accepted(), caller.ping()


@pytest.mark.parametrize("drive", ["daemon", "client"])
@pytest.mark.parametrize(
    "program, library, daemon",
    [("old", "old", "new"), ("new", "new", "old"), ("old", "new", "new")],
    ids=["old library, new daemon", "new library, old daemon", "old program, new library"],
)
def test_the_parts_on_a_host_may_differ_in_age(pair, old, new, program, library, daemon, drive):
    builds = {"old": old, "new": new}

    def start(host):
        builds[daemon].daemon(host, {"qp.drive": drive})
        return builds[program].application(host, builds[library])

    client, server = together(*(partial(start, host) for host in pair))
    for transport in TRANSPORTS:
        assert [end.drive for end in exercise(client, server, transport)] == [drive, drive]


@pytest.mark.parametrize("change", ["upgrade", "downgrade"])
def test_daemons_are_replaced_under_traffic(pair, old, new, change):
    """One host after the other, so each daemon meets the other build's records and its peer."""
    before, after = (old, new) if change == "upgrade" else (new, old)
    settings = {"daemon.grace": "1min", **key_settings(pair, True)}
    total = CONNECTIONS * len(TRANSPORTS)

    def start(host):
        return before.daemon(host, settings), before.application(host)

    daemons, apps = zip(*together(*(partial(start, host) for host in pair)))
    client, server = apps
    listener = server.serve()
    for transport in TRANSPORTS:
        outcomes = client.connect_many(listener, CONNECTIONS, transport=transport)
        assert outcomes == {"ready": CONNECTIONS}
    wait_until(lambda: server.totals()["ready"] == total)
    client.start_traffic(pause_ms=100)

    for daemon in daemons:
        daemon.stop()
        messages = server.totals()["messages"]
        wait_until(lambda: server.totals()["messages"] > messages, "traffic without a daemon")
        after.take_over(daemon)
        for app in apps:
            wait_for_status(app, connections=total, orphans=0, closing=0)

    traffic = client.sweep()
    assert traffic["sweeps"] > 1 and traffic["answered"] == traffic["sweeps"] * total
    for app in apps:
        totals = app.totals()
        assert (totals["disconnected"], totals["work_errors"], totals["flushed"]) == (0, 0, 0)

    # Only daemons that know the connections and the listener again can pass these on.
    client.call("close_all")
    wait_until(lambda: server.totals()["peer_closed"] == total)
    assert client.connect_many(listener, 1) == {"ready": 1}


def test_what_an_old_peer_lacks_is_refused_by_name_and_waiting_works(pair, old, new):
    new.daemon(pair.a, {}), old.daemon(pair.b, {})
    newer, older = new.application(pair.a), old.application(pair.b)
    for transport in TRANSPORTS:
        caller = newer.resolve(pair.b.ip, transport=transport).create_qp()
        caller.connect(transport, wait=True)
        wait_until(lambda: transport in str(rows(pair.b, "failures")), "a refusal")
        listener = older.serve(transport)
        caller.ready().ping()

        for refused in (partial(caller.send_control, b"x"), caller.finish):
            with pytest.raises(Failure, match="version_mismatch.*no control messages"):
                refused()
        newer.transport = transport
        fails(newer.dial(listener, key=7), "version_mismatch", "keys, meshes and groups")
        dial(newer, listener, 2).expect("failed", reason="version_mismatch")
        datagrams = newer.resolve(pair.b.ip).create_qp(type="ud").connect(listener.service)
        fails(datagrams, "version_mismatch", "UD and XRC")
        assert newer.dial(listener, flow_label=5).ready().qp.flow_label == 5


def test_what_an_old_library_lacks_is_refused_by_name(pair, old, new):
    for host in pair:
        new.daemon(host, {})
    newer, older = new.application(pair.a), old.application(pair.b)
    listener = older.listen()
    fails(newer.dial(listener, key=7), "version_mismatch", "libqplink knows no keys")
    assert (
        "groups" in dial(newer, listener, 2).expect("failed", reason="version_mismatch")["message"]
    )
    datagrams = newer.resolve(pair.b.ip).create_qp(type="ud").connect(listener.service)
    listener.request().accept()
    fails(datagrams, "no_path", "the other a UD QP")
    for end in (connect(newer, listener)[0], connect(older, newer.listen())[1]):
        with pytest.raises(Failure, match="version_mismatch.*no control messages"):
            end.send_control(b"x")


def test_what_an_old_daemon_lacks_is_refused_by_name(pair, old, new):
    old.daemon(pair.a, {})
    app = new.application(pair.a)
    listener = app.listen()
    caller, _ = connect(app, listener)
    for words, refused in {
        "shared listeners": partial(app.listen, shared=True),
        "control messages": partial(caller.send_control, b"x"),
        "keys": partial(app.dial, listener, key=7),
        "groups": partial(app.resolve, pair.a.ip, qps=2),
        "UD or XRC QPs, or flow labels": partial(app.dial, listener, flow_label=1),
        "keys or meshes": partial(app.call, "mesh_open", hosts=pair.a.ip),
        "cm transport": partial(app.listen, "7174", cm=True),
        "cm": partial(app.resolve, pair.a.ip, transport="cm"),
    }.items():
        with pytest.raises(Failure, match=f"version_mismatch.*qplinkd knows no {words}"):
            refused()
    for command in ("show 17", "end 17", "config", "drain"):
        assert "1.0.0 knows no such topic" in pair.a.run(f"qplink {command}", status=1).stderr


def test_an_old_caller_is_told_why_a_host_is_drained(pair, old, new):
    old.daemon(pair.a, {}), new.daemon(pair.b, {})
    listener = new.application(pair.b).listen()
    pair.b.run("qplink drain repairs")

    assert "repairs" in old.application(pair.a).dial(listener).expect("failed")["message"]
