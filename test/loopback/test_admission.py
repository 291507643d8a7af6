# SPDX-License-Identifier: BSD-2-Clause
"""Storms, stalls and shortages hurt only those who cause them."""

import signal

import pytest

from lab import wait_until
from support import Puppet, connect, status, wait_for_status, wait_until_empty

STORM = 5000
BACKLOG = 4
QUEUE = 400
SETTINGS = {
    "limits.backlog": BACKLOG,
    "limits.listener_queue": QUEUE,
    "daemon.log_level": "warn",
    "peers.timeout": "1h",
}


@pytest.fixture(autouse=True)
def daemons(pair):
    pair.each(lambda host: host.daemon(SETTINGS, keep=True))


@pytest.fixture(params=["tcp", "ud"])
def transport(request):
    return request.param


@pytest.mark.soft_roce
@pytest.mark.time_limit(240)
def test_a_storm_is_served_or_told_busy_and_starves_nobody(a, b, transport):
    """The acceptor is as slow as can be: stopped, until the whole storm has arrived."""
    other, watcher = Puppet(a, "bob", transport=transport), Puppet(b)
    listener = watcher.listen()
    slow = b.start("qplink serve slow --quiet --json")
    slow.expect("listening")
    slow.signal(signal.SIGSTOP)
    before = status(watcher)["messages_received"]
    storm = a.start(
        f"qplink bench {b.ip} slow --transport {transport} --connections {STORM} --json",
        user="alice",
    )
    wait_for_status(watcher, handshakes=BACKLOG + QUEUE)
    connect(other, listener)[0].ping()

    latecomer = other.resolve(b.ip).create_qp().connect("slow", timeout_ms=120000)
    wait_until(
        lambda: status(watcher)["messages_received"] >= before + STORM, "the storm", timeout=60
    )
    slow.signal(signal.SIGCONT)
    latecomer.ready()

    result = storm.expect("bench", timeout=60)
    refused = storm.expect("failed", reason="busy")
    assert "limits.listener_queue" in refused["message"]
    assert 0 < refused["count"] == result["failed"] <= STORM - (BACKLOG + QUEUE - 1)


def test_a_caller_behind_a_full_backlog_waits_its_turn_until_its_deadline(a, b):
    client, server = Puppet(a), Puppet(b)
    for client.transport in ("tcp", "ud"):
        listener = server.listen(backlog=1)
        client.dial(listener)
        first = listener.request()
        client.dial(listener, data=b"hasty", timeout_ms=200).expect("failed", reason="timed_out")
        patient = client.dial(listener, data=b"patient")
        wait_for_status(server, handshakes=2)
        assert server.totals(reset=True)["request"] == 1

        first.reject()
        assert listener.request().accept().ready().info.data == b"patient"
        patient.ready()
        server.reset()


@pytest.mark.soft_roce
def test_an_unreachable_peer_holds_nobody_up(a, b, transport):
    stuck, other = Puppet(a, transport=transport), Puppet(a, transport=transport)
    listener = Puppet(b).listen()
    with b.drop("tcp dport 7699"):
        stuck.start_many(f"{b.ip}:7699", "x", 200)
        wait_for_status(other, handshakes=200)
        connect(other, listener)[0].ping()
        assert status(other)["handshakes"] == 200
    assert stuck.outcomes() == {"no_peer_daemon": 200}


def limit_descriptors(daemon, number):
    daemon.host.run(f"prlimit --pid {daemon.pid} --nofile={number}:", user="qplink")


def test_running_out_of_descriptors_is_survived_without_spinning(a, b):
    a.daemon()
    daemon = b.daemon()
    client, server = Puppet(a), Puppet(b)
    listener, served = server.listen(), server.serve()
    at_rest = daemon.descriptors()

    limit_descriptors(daemon, 3)
    waiting = b.start("qplink status --json")
    caller = client.dial(listener)
    daemon.expect_line("cannot accept a connection: Too many open files")
    daemon.wait_until_asleep()
    assert waiting.running

    limit_descriptors(daemon, 64)
    assert waiting.wait() == 0
    listener.request().accept().ready()
    caller.ready().ping()
    for transport in ("tcp", "ud"):
        assert client.connect_many(served, 100, transport=transport) == {"ready": 100}

    # With no room for the verbs descriptor that is lent to it, it says so to both.
    wait_for_status(server, verbs_files=0)
    limit_descriptors(daemon, 3)
    caller = client.dial(listener)
    listener.request().accept().expect("failed", reason="no_resources")
    caller.expect("failed", reason="no_resources")
    limit_descriptors(daemon, 64)
    client.reset()
    wait_until_empty(server, listeners=2)
    wait_until(lambda: daemon.descriptors() <= at_rest + 1, "all but the channel to be closed")
