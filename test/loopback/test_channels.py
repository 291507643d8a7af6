# SPDX-License-Identifier: BSD-2-Clause
"""What lies between two daemons: one TCP channel, or their service QPs."""

import re
import signal
import struct
import time

import pytest

from lab import TCP, together, wait_until
from support import Puppet, connect, fabric_address, status, wait_for_status, wait_until_empty
from support.udapl import count_dials

BRISK = {"network.idle_timeout": "300ms", "handshake.time_wait": "1s"}
LOG_BURST = 20
MAGIC = b"QPLK"
HEADER = struct.Struct("!4sBBHQQQ")


def start(pair, settings=None, transport="ud"):
    """Gives each host a new daemon and a puppet."""

    def on(host, user):
        return host.daemon(settings), Puppet(host, user, transport=transport)

    return zip(*together(lambda: on(pair.a, "alice"), lambda: on(pair.b, "bob")))


def datagram(body, length=None, version=1, to_epoch=6):
    return HEADER.pack(MAGIC, version, 0, length or HEADER.size + len(body), 5, to_epoch, 7) + body


@pytest.mark.soft_roce
def test_both_hosts_dialling_at_once_leaves_one_channel(pair, a, b):
    _, (first, second) = start(pair, transport="tcp")
    listeners = second.serve(), first.serve()
    before = count_dials(a), count_dials(b)
    with a.drop(TCP), b.drop(TCP):
        for puppet, listener in zip((first, second), listeners):
            puppet.start_many(listener.host.ip, listener.service, 10)
        wait_until(lambda: count_dials(a) > before[0] and count_dials(b) > before[1], "both dials")
    for puppet in (first, second):
        assert puppet.outcomes() == {"ready": 10}
    for puppet in (first, second):
        wait_for_status(puppet, channels=1, peers=1, connections=20)
        assert puppet.totals()["request"] == 10
    assert first.sweep()["answered"] == 20


@pytest.mark.time_limit(300)
def test_a_thousand_crossing_connects_each_get_their_own_pair(pair):
    _, (first, second) = start(pair)
    options = {"receives": 1, "timeout_ms": 120000}
    listeners = second.serve(**options), first.serve(**options)
    for transport in ("tcp", "ud"):
        for puppet, listener in zip((first, second), listeners):
            puppet.start_many(
                listener.host.ip, listener.service, 500, transport=transport, **options
            )
        assert first.outcomes(120) == second.outcomes(120) == {"ready": 500}
    assert first.totals()["request"] == second.totals()["request"] == 1000
    assert first.sweep()["answered"] == 2000


def test_more_requests_than_a_channel_may_hold_wait_their_turn(pair, a, b):
    (_, remote), (client, server) = start(pair, {"limits.output": "16KiB"}, transport="tcp")
    a.write("/proc/sys/net/ipv4/tcp_wmem", "4096 16384 16384")
    listener = server.serve(receives=1)
    before = count_dials(a)
    remote.signal(signal.SIGSTOP)
    client.start_many(b.ip, listener.service, 100, receives=1, data=bytes(4096))
    wait_for_status(client, handshakes=100)
    remote.signal(signal.SIGCONT)
    assert client.outcomes() == {"ready": 100}
    assert count_dials(a) == before + 1


@pytest.mark.guests_only("needs netem")
def test_a_thousand_connections_over_a_bad_fabric(pair, a, b):
    _, (client, server) = start(pair)
    listener = server.serve(receives=1, ack_timeout=14)
    rule = "loss 10% duplicate 5% delay 2ms reorder 25% limit 10000"
    with a.netem(rule), b.netem(rule):
        assert client.connect_many(listener, 1000, receives=1, ack_timeout=14) == {"ready": 1000}
        wait_for_status(server, connections=1000, handshakes=0)
    assert client.sweep()["answered"] == 1000
    assert server.totals() == {"request": 1000, "ready": 1000, "messages": 1000}
    assert status(client)["messages_resent"] > 0


@pytest.mark.guests_only("needs the driver's handling of long datagrams")
def test_a_bad_datagram_is_counted_and_dropped(pair, a, b):
    goodbye = b"\0\3\4"
    cases = [
        ("foreign", b"GET / HTTP/1.0\r\n\r\n"),
        ("foreign", b""),
        ("truncated", datagram(goodbye)[:20]),
        ("truncated", datagram(goodbye, length=100)),
        ("oversized", datagram(goodbye) + b"surplus"),
        ("oversized", datagram(goodbye * 331)),
        ("oversized", datagram(goodbye * 1300)),
        ("malformed", datagram(b"\0\3\x10")),
        ("stale", datagram(goodbye)),
    ]
    _, (client, server) = start(pair)
    listener = server.listen()
    _, gid, qpn = fabric_address(server).split("/")
    counted = {f"datagrams_{kind}": 0 for kind, _ in cases}
    with a.mtu(9000):
        for kind, data in cases:
            client.call("datagram", gid=gid, qpn=int(qpn, 0), data=data)
            counted[f"datagrams_{kind}"] += 1
            wait_for_status(server, **counted)
    connect(client, listener)[0].ping()
    assert fabric_address(server) == f"gid/{gid}/{qpn}"


def test_version_mismatch_on_the_fabric_names_both_ranges(pair, a, b):
    def greet(to_epoch):
        hello = struct.pack("!HB4sBB", 9, 1, MAGIC, 7, 9)
        data = datagram(hello, version=7, to_epoch=to_epoch)
        return later_release.call("datagram", gid=gid, qpn=int(qpn, 0), data=data)["qpn"]

    def await_hello():
        data = bytes.fromhex(later_release.call("await_datagram")["data"])
        assert data[HEADER.size + 2 :].startswith(b"\x01QPLK\x01\x01")
        return HEADER.unpack_from(data)[4:6]

    (daemon, _), (client, later_release) = start(pair)
    _, gid, qpn = fabric_address(client).split("/")
    address = f"gid/::ffff:{b.ip}/{greet(to_epoch=0)}"
    epoch, answered_epoch = await_hello()
    assert answered_epoch == 5
    daemon.expect_line(f"refusing {address}(?=.*7 to 9)(?=.*1 to 1)")

    caller = client.resolve(address).create_qp().connect("x")
    assert await_hello() == (epoch, 0)
    greet(to_epoch=epoch)
    message = caller.expect("failed", reason="version_mismatch")["message"]
    assert re.search(f"{address}.*1 to 1.*7 to 9", message)

    caller = client.resolve(address).create_qp().connect("x", timeout_ms=100)
    assert "fabric address" in caller.expect("failed", reason="timed_out")["message"]
    wait_until_empty(client)


@pytest.mark.soft_roce
def test_a_fabric_address_needs_no_tcp(pair, a, b):
    _, (client, server) = start(pair, {"network.transport": "ud"}, transport="default")
    before = count_dials(a), count_dials(b)
    with b.drop(TCP):
        caller, acceptor = connect(client, server.listen(), address=fabric_address(b))
        caller.check_read(acceptor)
        # The name that the acceptor has for its caller leads back there.
        connect(server, client.listen(), address=acceptor.info.peer)[0].ping()
        caller.close()
        acceptor.expect("disconnected", reason="peer_closed")
    assert (count_dials(a), count_dials(b)) == before


@pytest.mark.soft_roce
def test_the_service_qp_is_learned_once_and_again_after_a_restart(pair, a, b):
    patient = {"ud.retry_min": "1s", "ud.retry_initial": "1s"}  # a slow answer would cause a dial
    (_, remote), (client, server) = start(pair, BRISK | patient)
    listener = server.serve()

    def connect_and_fall_idle():
        caller = client.dial(listener).ready()
        caller.ping()
        caller.close()
        wait_for_status(client, channels=0, closing=0)

    connect_and_fall_idle()
    before = count_dials(a)
    connect_and_fall_idle()
    assert count_dials(a) == before

    old = fabric_address(server)
    remote.kill()
    remote.start()
    wait_for_status(server, listeners=1)
    assert fabric_address(server) != old
    connect_and_fall_idle()
    assert count_dials(a) > before


def test_an_idle_daemon_still_reports_the_lines_that_it_suppressed(pair, b):
    (_, remote), (client, _) = start(pair)
    callers = [client.resolve(b.ip).create_qp() for _ in range(LOG_BURST + 5)]
    for number, caller in enumerate(callers):
        caller.connect(f"nobody{number}")
    remote.expect_line(r"suppressed \d+ similar lines, of which the first was: refusing .*nobody")


@pytest.mark.soft_roce
@pytest.mark.not_under_tsan("it has a thread of its own that wakes")
def test_an_idle_daemon_never_wakes(pair):
    def switches(daemon):
        tasks = f"/proc/{daemon.pid}/task"
        texts = (daemon.host.read(f"{tasks}/{task}/status") for task in daemon.host.listdir(tasks))
        return sum(int(n) for text in texts for n in re.findall(r"ctxt_switches:\s*(\d+)", text))

    def wakes_within(seconds):
        before = [switches(daemon) for daemon in daemons]
        time.sleep(seconds)
        return sum(switches(daemon) - then for daemon, then in zip(daemons, before))

    # A heartbeat or a deadline that outlived its cause would come in the wait.
    timers = {"peers.timeout": "2s", "network.greeting_timeout": "5s", "handshake.time_wait": "2s"}
    daemons, (client, server) = start(pair, BRISK | timers)
    listener = server.listen()
    for client.transport in ("tcp", "ud"):
        connect(client, listener)[0].close()
    last_deadline = time.monotonic() + 5
    wait_until_empty(client, time_wait=0, channels=0)
    wait_until_empty(server, time_wait=0, channels=0, listeners=1)
    wait_until(lambda: not wakes_within(0.1), "the daemons to finish answering")
    assert wakes_within(max(2.5, last_deadline - time.monotonic())) == 0
