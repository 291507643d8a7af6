# SPDX-License-Identifier: BSD-2-Clause
"""Addresses that pass from one host to another, or go away."""

import signal
from contextlib import ExitStack

import pytest

from lab import ROCE, wait_until
from support import Puppet, connect, rows, status, wait_for_status
from support.lanes import SETTINGS, outlast_peer_timeout
from support.rails import start

FLOATING = "192.0.2.100"


class Floating:
    """An address that one host has at a time."""

    def __init__(self, link):
        self._link = link
        self._held = ExitStack()

    def move_to(self, host, *others):
        self._held.close()
        if host:
            self._held.enter_context(host.address(f"{FLOATING}/32", self._link))
        # It stands for the gratuitous ARP with which a failover is announced.
        for other in others:
            other.run("ip neighbour flush dev eth0")


@pytest.fixture(params=["eth0", "lo"])
def floating(request, b):
    address = Floating(request.param)
    address.move_to(b)
    yield address
    address.move_to(None)


def reaches(client, listener, address):
    """Connects, checks the connection and closes it."""
    caller, acceptor = connect(client, listener, address=address)
    caller.ping()
    caller.close()
    acceptor.expect("disconnected", reason="peer_closed")


def assert_lives(held, far_end):
    held.ping()
    held.close()
    far_end.expect("disconnected", reason="peer_closed")


@pytest.mark.soft_roce
def test_a_connection_to_another_address_outlives_the_move(floating, a, b, transport):
    client, listener = start(a, b, transport)
    local = Puppet(a).listen(listener.service)
    held = connect(client, listener)
    reaches(client, listener, FLOATING)

    floating.move_to(a)
    reaches(client, local, FLOATING)

    assert_lives(*held)


def test_hosts_of_one_name_are_told_apart_by_their_adapters(floating, a, b, transport):
    """The caller's own host is never taken for a rebooted one, so a second daemon stands in."""
    second = {"network.port": 7621}
    with b.changed(f"hostname {a.name}", f"hostname {b.name}"):
        a.daemon(second, socket="/tmp/second.sock"), b.daemon(second), a.daemon()
        client, listener = Puppet(a, transport=transport), Puppet(b).listen()
        local = Puppet(a, env={"QPLINK_SOCKET": "/tmp/second.sock"}).listen(listener.service)
        held = connect(client, listener, address=f"{b.ip}:7621")
        reaches(client, listener, f"{FLOATING}:7621")

        floating.move_to(a)
        reaches(client, local, f"{FLOATING}:7621")

        assert_lives(*held)


@pytest.mark.soft_roce
def test_a_call_reaches_whoever_has_the_address_now(floating, a, b, transport):
    client, listener = start(a, b, transport)
    local = Puppet(a).listen(listener.service)
    for _ in range(2):
        reaches(client, listener, FLOATING)
        reaches(client, listener, b.ip)

        floating.move_to(a)
        reaches(client, local, FLOATING)

        floating.move_to(b, a)
    assert listener.puppet.totals()["request"] == 4


def test_a_call_follows_the_address_of_a_host_that_has_died(floating, a, b, transport):
    client, listener = start(a, b, transport)
    local = Puppet(a).listen(listener.service)
    reaches(client, listener, FLOATING)
    reaches(client, listener, b.ip)

    floating.move_to(a)
    with b.frozen():
        reaches(client, local, FLOATING)


@pytest.mark.soft_roce
def test_a_host_does_not_answer_for_an_interface_that_is_down(a, b, transport):
    client, listener = start(a, b, transport)
    local = Puppet(a).listen(listener.service)
    with b.changed("ip link add spare up type veth peer other", "ip link delete spare"):
        b.run(f"ip address add {FLOATING}/32 dev spare")
        reaches(client, listener, FLOATING)
        reaches(client, listener, b.ip)

        b.run("ip link set spare down")
        with a.address(f"{FLOATING}/32", "lo"):
            reaches(client, local, FLOATING)


def test_the_channels_address_may_go_to_nobody(floating, a, b, transport):
    client, listener = start(a, b, transport, SETTINGS)
    held = connect(client, listener)
    reaches(client, listener, FLOATING)

    with b.drop(ROCE):
        floating.move_to(None)
        outlast_peer_timeout()

    reaches(client, listener, b.ip)
    assert_lives(*held)


def test_a_claim_finds_its_host_though_the_address_has_moved(a, b, transport):
    near, far = a.daemon(), b.daemon()
    client, listener = Puppet(a, transport=transport), Puppet(b).listen()
    with b.address(f"{FLOATING}/32", "lo"):
        held = connect(client, listener, address=FLOATING)
        near.stop()
        # Otherwise it would call first, and the address would not matter.
        far.signal(signal.SIGSTOP)

    with a.address(f"{FLOATING}/32", "lo"):
        near.start()
        wait_until(lambda: b.ip in str(rows(client, "peers")), "the search at the port's address")
        far.signal(signal.SIGCONT)

        wait_for_status(client, connections=1)
        assert_lives(*held)


def test_claims_go_on_waiting_when_a_known_host_has_their_ports_address(a, b):
    near, client = a.daemon(), Puppet(a)
    with b.address(f"{FLOATING}/24"):
        far, listener = b.daemon(), Puppet(b).listen()
        wait_until(lambda: f"ffff:{FLOATING}" in a.run(f"qplink paths {FLOATING}").stdout, "a GID")
        near.restart()
        for _ in range(2):
            assert FLOATING in connect(client, listener, address=FLOATING)[0].info.peer_gid
        client.process.signal(signal.SIGSTOP)
        near.stop(), far.signal(signal.SIGSTOP)

    with a.address(f"{FLOATING}/32", "lo"):
        near.start({"peers.timeout": "1h"})
        local = Puppet(a)
        reaches(local, local.listen(), a.ip)

        client.process.signal(signal.SIGCONT)

        wait_for_status(local, connections=2)
        reaches(local, local.listen(), FLOATING)
        assert status(local)["connections"] >= 2


@pytest.mark.soft_roce
@pytest.mark.parametrize(
    "returns",
    [False, pytest.param(True, marks=pytest.mark.guests_only("the model reuses a GID's index"))],
    ids=["for_good", "briefly"],
)
def test_a_connection_on_the_address_ends_on_both_hosts(a, b, transport, returns):
    with ExitStack() as stack:
        stack.enter_context(b.address(f"{FLOATING}/24"))
        far = b.daemon()
        a.daemon()
        client, listener = Puppet(a, transport=transport), Puppet(b).listen()
        wait_until(lambda: f"ffff:{FLOATING}" in a.run(f"qplink paths {FLOATING}").stdout, "a GID")
        ends, other = connect(client, listener, address=FLOATING), connect(client, listener)

        with far.paused():
            stack.close()
            if returns:
                stack.enter_context(b.address(f"{FLOATING}/24"))

        for end in ends:
            assert FLOATING in end.expect("disconnected", reason="no_path")["message"]
            end.expect("flushed")
        assert_lives(*other)
