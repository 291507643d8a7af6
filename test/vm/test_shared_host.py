# SPDX-License-Identifier: BSD-2-Clause
"""A daemon among strangers: stray traffic at its port, and users who do not trust each other."""

import signal
from functools import partial
from struct import pack

import pytest

from lab import USERS, together, wait_until
from support import Failure, Puppet, connect, rows, status, wait_for_status, wait_until_empty
from support.bare import DAEMON_DRIVES, MANUAL, BareClient, Op, qp, sized
from support.udapl import count_dials

MIB = 1 << 20
GREETINGS = 256
SETTINGS = {
    "network.greeting_timeout": "2s",
    "security.key_file": "/tmp/key",
    "security.admin_group": "qplink",
    "security.reserve": "store*:alice",
    "limits.user_pending": 24,
    "limits.user_descriptors": 3,
    "limits.user_new_peers": 2,
    "limits.peer_requests": 16,
}
STRAYS = [
    r"",
    r"GET /health HTTP/1.1\r\n\r\n",
    r"SSH-2.0-client\r\n",
    r"\x16\x03\x01\x00\x04\x01\x00\x00\x00",  # TLS, but not ours
    r"\x16\x03\x01\x01\x00\x01",  # half of a TLS record
    r"\x00\x60\x01QP",  # half of a HELLO
    r"\xff\xff\x01QPLK",
]


@pytest.fixture(scope="module")
def daemons(pair):
    def start(host):
        key = f"qplink-keys 1\nkey 00000001 {'5a' * 32}\n"
        host.write("/tmp/key", key, mode=0o600, user="qplink")
        return host.daemon(SETTINGS)

    return together(*(partial(start, host) for host in pair))


@pytest.fixture(scope="module")
def apps(daemons, pair):
    return together(*(partial(Puppet, host) for host in pair))


@pytest.fixture
def client(apps):
    yield apps[0]
    apps[0].reset()


@pytest.fixture
def server(apps):
    yield apps[1]
    apps[1].reset()


def test_stray_traffic_is_dropped_and_real_connects_go_on(daemons, a, b, client, server):
    daemon, listener = daemons[1], server.serve()
    memory, dropped = daemon.rss(), status(server)["channels_dropped"]
    dials = count_dials(a)
    dial = f"exec {{fd}}<>/dev/tcp/{b.ip}/7620"
    script = [f"{dial}; printf '{stray}' >&$fd" for stray in STRAYS]
    # The last thousand keep coming while the daemons first meet.
    script += [f"for i in {{1..1000}}; do {dial}; done; echo {n}" for n in ("half", "all")]
    strays = a.start(["bash", "-ec", "\n".join([*script, "read"])])

    strays.expect_line("half")
    client.dial(listener).ready().ping()
    assert status(server)["greetings"] <= GREETINGS
    strays.expect_line("all")
    assert daemon.rss() < memory + 2 * MIB

    # All but one are dropped, the daemon's own first dial perhaps among them.
    made = count_dials(a) - dials
    assert made > len(STRAYS) + 2000
    dropped += made - 1
    wait_for_status(server, greetings=0, channels=1, channels_dropped=dropped)
    assert strays.running


def test_a_user_sees_only_their_own(a, b, client, server):
    connect(client, server.listen())
    assert len(rows(server, "list")) == len(rows(b, "list")) == 2
    assert rows(b, "list", user="bob") == []
    as_admin = "setpriv --reuid bob --regid bob --groups qplink qplink list --json"
    assert len(b.run(as_admin).events) == 2


def test_a_user_cannot_decide_or_close_anothers_connections(a, b, client, server):
    listener = server.listen()
    first, _ = connect(client, listener)
    bob = BareClient(b, "bob")
    # A request's handle is its serial. Those count up, and a record of bob's own shows one.
    serial = int.from_bytes(bob.connect_manually(1, a.ip, client.serve().service)[:8], "big")
    second = client.dial(listener)
    request = listener.request()

    for handle in [*range(2, 20), *((serial + i) % 2**64 | 1 << 63 for i in range(-4, 5))]:
        bob.send(Op.ACCEPT, handle, qp(MANUAL))
        bob.send(Op.REJECT, handle)
        bob.send(Op.CLOSE, handle, b"\1" + sized(b""))
    bob.settle()

    request.accept().ready()
    second.ready().ping()
    first.ping()
    connect(client, listener)
    assert not server.totals().keys() & {"failed", "disconnected"}


def test_a_user_cannot_take_anothers_name_or_reach_a_private_listener(a, b, client, server):
    listener = server.serve("mine", own_uid=True)
    bob = Puppet(b, "bob")
    for name, reason in (("mine", "service_taken"), ("store.1", "denied")):
        with pytest.raises(Failure, match=reason):
            bob.listen(name)
    server.listen("store.1")
    bob.dial(listener).expect("failed", reason="denied")
    client.dial(listener).ready()


def test_a_user_cannot_starve_another(a, b, client, server):
    Puppet(b, "bob").listen("stalled")
    bob = BareClient(a, "bob")
    for handle in range(1, 18):
        bob.connect(handle, b.ip, "stalled", qp(MANUAL))
    assert "limits.peer_requests" in bob.refusal(17)
    for handle in (3, 4, 5):
        bob.connect(20 + handle, f"192.0.2.{handle}", "nobody", qp(MANUAL))
    assert "limits.user_new_peers = 2" in bob.refusal(25)
    for handle in range(27, 52):
        bob.connect(handle, "192.0.2.3", "nobody", qp(MANUAL))
    assert "limits.user_pending = 24" in bob.refusal(51)

    client.dial(server.serve()).ready().ping()


def test_a_user_cannot_claim_anothers_connection_after_a_restart(daemons, a, b, server):
    alice = BareClient(a, "alice")
    record = alice.connect_manually(1, b.ip, server.serve().service)
    alice.process.signal(signal.SIGSTOP)  # as in a debugger
    daemons[0].restart()
    wait_for_status(a, orphans=1)

    bob = BareClient(a, "bob")
    bob.send(Op.CLAIM, 1, data=record)
    assert "belongs to another user" in bob.refusal(1)
    bob.send(Op.CLAIM, 2, data=record[:8] + pack("!I", USERS["bob"]) + record[12:])
    bob.send(Op.REGISTERED, 0)
    assert "ended" in bob.refusal(2)
    assert status(a)["orphans"] == 1

    returned = BareClient(a, "alice")
    returned.send(Op.CLAIM, 1, data=record)
    returned.settle()
    wait_for_status(a, orphans=0, connections=1)
    assert not server.totals()["disconnected"]


def test_false_descriptors_get_an_error_and_leak_nothing(daemons, a, b, client, server):
    listener = server.serve()
    client.dial(listener).ready().close()
    wait_until_empty(client)
    descriptors = daemons[0].descriptors()
    device = sized(b"rxe0") + b"\0"

    bob = BareClient(a, "bob")
    cases = [("p", "not an RDMA device"), ("f", "not an RDMA device"), ("n", "another device")]
    for handle, (kind, words) in enumerate(cases, 1):
        bob.send(Op.VERBS_ADD, handle, device, fds=kind)
        bob.connect(handle + 10, b.ip, listener.service, qp(DAEMON_DRIVES, verbs=handle))
        assert words in bob.refusal(handle + 10)
    bob.send(Op.VERBS_ADD, 4, device, fds="p")
    bob.connect(14, b.ip, listener.service, qp(DAEMON_DRIVES, verbs=4))
    assert "limits.user_descriptors = 3" in bob.refusal(14)
    bob.send(Op.VERBS_ADD, 5, device, fds="pfpf")
    assert "came with 4 descriptors" in bob.refusal(0)

    # Held by the daemon, a client's own socket would never close.
    bob = BareClient(a, "bob")
    bob.send(Op.VERBS_ADD, 1, device, fds="s")
    assert "is a socket" in bob.refusal(0)

    wait_until_empty(client)
    wait_until(lambda: daemons[0].descriptors() <= descriptors)
    client.dial(listener).ready().ping()
