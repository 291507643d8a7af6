# SPDX-License-Identifier: BSD-2-Clause
"""Hosts with more than one network, and networks that do not carry what they should."""

import pytest

from lab import ROCE, TCP, wait_until
from support import connect, fails, rows
from support.lanes import Lanes

MANAGEMENT_B = "203.0.113.2"
RAIL_A, RAIL_B = "198.51.100.1", "198.51.100.2"


@pytest.fixture
def management(a, b):
    """Addresses that have a route to each other, but no GID."""

    def on(host, other):
        ours, theirs = (f"203.0.113.{h.machine.number}" for h in (host, other))
        return host.changed(
            f"sh -ec 'ip address add {ours} dev lo; ip route add {theirs} dev eth0 src {ours}'",
            f"ip address delete {ours}/32 dev lo",
        )

    with on(a, b), on(b, a):
        yield


def test_the_control_address_need_not_be_on_the_fabric(management, pair, a, b):
    def check(lane):
        caller, acceptor = connect(lane.near.app, lane.far.app.listen(), address=MANAGEMENT_B)
        assert (caller.qp.dgid, acceptor.qp.dgid) == (f"::ffff:{b.ip}", f"::ffff:{a.ip}")
        caller.ping()

    with b.drop(f"ip daddr {b.ip} {TCP}"):
        Lanes(pair).each(check)


def test_a_missing_route_back_is_told_to_both_hosts(management, pair, a, b):
    def refused(lane):
        service = lane.far.app.listen().service
        lane.far.daemon.skip_output()
        caller = lane.near.app.resolve(MANAGEMENT_B).create_qp().connect(service)
        fails(caller, "no_path", "on that host", "no route from rxe0")
        lane.far.daemon.expect_line(f"no route from rxe0 .*{a.ip}")

    def without_route():
        return b.changed(f"ip route add throw {a.ip}", f"ip route delete throw {a.ip}")

    tcp, ud = Lanes(pair, {"peers.timeout": "5min"}, keep=False)
    with without_route():
        refused(tcp)
        refused(ud)
    for lane in (tcp, ud):
        connect(lane.near.app, lane.far.app.listen(), address=MANAGEMENT_B)[0].ping()
    with without_route():
        refused(ud)


def test_without_path_checks_only_a_handshake_over_ud_proves_the_data_path(pair, b):
    tcp, ud = Lanes(pair, {"network.check_paths": "no"}, keep=False)
    with b.drop(ROCE):
        tcp.connect()
        caller = ud.near.app.dial(ud.far.app.listen(), timeout_ms=3000)
        fails(caller, "timed_out", b.ip, "4791")


def test_rails_that_do_not_meet(pair, a, b):
    def check(lane):
        client, server = lane.near.app, lane.far.app
        for app in (client, server):
            wait_until(lambda: "::ffff:198.51.100." in str(rows(app, "devices")), "the GID")

        def call(listener, address, **options):
            return client.resolve(address, **options).create_qp().connect(listener.service)

        anywhere = server.listen()
        for address, options, rail in [
            (b.ip, {}, "rxe0"),
            (RAIL_B, {}, "rxe1"),
            (b.ip, {"device": "rxe1"}, "rxe1"),
            (RAIL_B, {"device": "rxe0"}, "rxe0"),
        ]:
            caller = call(anywhere, address, **options)
            acceptor = anywhere.request().accept().ready()
            assert (caller.ready().info.device, acceptor.info.device) == (rail, rail)
            caller.ping()

        bound = server.listen(device="rxe0")
        fails(call(bound, RAIL_B), "no_path", "on that host", "do not cross", b.ip, RAIL_A)

    with a.second_device(f"{RAIL_A}/24"), b.second_device(f"{RAIL_B}/24"):
        Lanes(pair, keep=False).each(check)


def test_a_vlan_with_a_smaller_mtu_than_its_port_carries_large_writes(pair, a, b):
    def vlan(host):
        add = "ip link add link eth0 name eth0.7 up mtu 1500 type vlan id 7"
        return host.changed(add, "ip link delete eth0.7")

    with a.mtu(9000), b.mtu(9000), vlan(a), vlan(b):
        for host, address in ((a, RAIL_A), (b, RAIL_B)):
            host.run(f"ip address add {address}/24 dev eth0.7")
        lane, _ = Lanes(pair)
        client, listener = lane.near.app, lane.far.app.listen()
        for app, peer in ((client, RAIL_B), (lane.far.app, RAIL_A)):
            wait_until(lambda: "198.51.100." in app.resolve(peer).info.gid, "the GID")
            wait_until(lambda: rows(app, "devices")[0]["mtu"] == 4096, "the port's MTU")

        caller, acceptor = connect(client, listener, address=RAIL_B, memory=65536)

        caller.check_write(acceptor)
        assert (caller.qp.mtu, acceptor.qp.mtu) == (1024, 1024)
        assert connect(client, listener)[0].qp.mtu == 4096
