# SPDX-License-Identifier: BSD-2-Clause
"""The path that is chosen on hosts with several rails, routing rules or namespaces."""

from contextlib import ExitStack

import pytest

from lab import ROCE, wait_until
from support import Puppet, connect, fails, rows, status, wait_for_status
from support.lanes import SETTINGS
from support.rails import RAIL_A, RAIL_B, await_rail, start

pytestmark = pytest.mark.soft_roce

# These set-ups route between rails that carry nothing to each other, so they show only the ranking.
UNCHECKED = {"network.check_paths": "no"}


def test_a_default_route_does_not_draw_a_rail_to_the_dialled_adapter(rails, a, b, transport):
    with b.changed(
        f"ip route add 0.0.0.0/1 via {a.ip}", "ip route delete 0.0.0.0/1"
    ), ExitStack() as stack:
        stack.enter_context(
            b.changed(f"ip route add 128.0.0.0/1 via {a.ip}", "ip route delete 128.0.0.0/1")
        )
        client, listener = start(a, b, transport)
        await_rail(client, listener.puppet)

        caller = client.resolve(b.ip, device="rxe1").create_qp().connect(listener.service)

        assert listener.request().accept().ready().info.device == "rxe1"
        caller.ready().ping()


@pytest.mark.parametrize("restart", [False, True], ids=["fresh", "restarted"])
def test_each_connection_has_its_own_rails_peer_and_settings(rails, a, b, transport, restart):
    for host in (a, b):
        host.write("/tmp/rail.conf", "[qp subnet 198.51.100.0/24]\ntimeout = 14\n")
        daemon = host.daemon(args=["-c", "/tmp/rail.conf"])
    client, listener = Puppet(a, transport=transport), Puppet(b).listen()
    await_rail(client, listener.puppet)
    if restart:
        for address in (RAIL_B, b.ip):
            connect(client, listener, address=address)
        daemon.stop(), daemon.start()
        wait_for_status(listener.puppet, listeners=1)

    for address, ours, timeout in ((b.ip, a.ip, 17), (RAIL_B, RAIL_A, 14), (b.ip, a.ip, 17)):
        caller, acceptor = connect(client, listener, address=address)
        assert (caller.qp.timeout, acceptor.qp.timeout) == (timeout, timeout)
        assert acceptor.info.peer == f"{ours}:7620"


@pytest.mark.guests_only("the model's ports do not follow a link's state")
def test_a_rail_that_is_down_is_named(rails, a, b, transport):
    client, listener = start(a, b, transport)
    await_rail(client, listener.puppet)
    b.run("ip link set lab1 down")
    wait_until(lambda: rows(listener.puppet, "devices")[-1]["state"] == "down", "the port")

    caller = client.resolve(b.ip, device="rxe1").create_qp().connect(listener.service)

    fails(caller, "no_path", "rxe1 port 1 is down")


def test_ping_and_bench_obey_a_named_device(rails, a, b):
    await_rail(start(a, b, "tcp")[0])
    b.start("qplink serve x --json").expect("listening")

    a.run(f"qplink ping {b.ip} x --device rxe1 --json").expect("connected", device="rxe1")
    for command in ("ping", "bench"):
        assert (
            "no RDMA device called x9"
            in a.run(f"qplink {command} {b.ip} x --device x9", status=1).stderr
        )


@pytest.mark.parametrize(
    "more", [[], ["route {} 10.0.0.0/8 via 192.0.2.254"]], ids=["no_route", "wrong_route"]
)
def test_a_peer_that_only_a_source_rule_leads_to(a, b, transport, more):
    changes = ["route {} 10.7.0.0/24 dev eth0 table 7", "rule {} from 10.7.0.2 table 7", *more]
    with a.address("10.7.0.2/32"), b.address("10.7.0.1/24"), ExitStack() as stack:
        for change in changes:
            stack.enter_context(
                a.changed(*(f"ip {change.format(verb)}" for verb in ("add", "delete")))
            )
        client, listener = start(a, b, transport)

        caller = client.resolve("10.7.0.1", source="10.7.0.2").create_qp().connect(listener.service)

        assert listener.request().accept().ready().info.peer == "10.7.0.2:7620"
        caller.ready().ping()


def test_the_channel_is_dialled_from_a_named_source_on_the_peers_link(a, b, transport):
    with a.address("192.0.2.7/24"), b.drop(f"ip saddr {a.ip} meta l4proto tcp"):
        client, listener = start(a, b, transport)

        caller = client.resolve(b.ip, source="192.0.2.7").create_qp().connect(listener.service)

        assert listener.request().accept().ready().info.peer == "192.0.2.7:7620"
        caller.ready().ping()


def test_an_idle_peer_learns_of_a_new_address(rails, a, b, transport):
    with b.without_address(f"{RAIL_B}/24", "lab1"):
        client, listener = start(a, b, transport, {"network.idle_timeout": "1s", **SETTINGS})
        connect(client, listener)[0].close()
        for app in (client, listener.puppet):
            wait_until(lambda: not rows(app, "paths") and not status(app)["channels"], "idleness")
    await_rail(listener.puppet)

    with b.drop(ROCE, "eth0"):
        assert connect(client, listener)[0].info.device == "rxe1"


@pytest.mark.guests_only("it needs the kernel's vrf module")
@pytest.mark.parametrize("settings, device", [(UNCHECKED, "rxe1"), ({}, "rxe0")])
def test_a_peer_in_a_vrf(rails, a, b, settings, device):
    """Soft-RoCE carries no data in a VRF, so a daemon that checks takes the other rail."""
    with a.changed("ip link add blue up type vrf table 9", "ip link delete blue"):
        a.run("ip link set lab1 master blue")
        client, listener = start(a, b, "tcp", settings)
        await_rail(client, listener.puppet)

        caller, _ = connect(client, listener, address=RAIL_B)

        assert caller.info.device == device


@pytest.mark.guests_only("the model's devices cannot be renamed")
def test_a_device_that_is_renamed_under_the_daemon(a, b, transport):
    near, _ = a.daemon(), b.daemon()
    running, listener = Puppet(a, transport=transport), Puppet(b).listen()
    held, _ = connect(running, listener)

    with a.changed("rdma dev set rxe0 name rocep1s0", "rdma dev set rocep1s0 name rxe0"):
        wait_until(lambda: rows(running, "devices")[0]["device"] == "rocep1s0", "the new name")
        caller, _ = connect(Puppet(a, transport=transport), listener)
        assert caller.info.device == "rocep1s0"
        caller.ping()
        near.stop(), near.start()
        wait_for_status(running, connections=2)
        held.ping()


@pytest.mark.parametrize("dead", ["2001:db8::99", "refusing"])
def test_a_name_whose_first_address_is_dead(a, b, transport, dead):
    before = a.read("/etc/hosts")
    a.defer(lambda: a.write("/etc/hosts", before))
    first = "2001:db8::2" if dead == "refusing" else dead
    a.write("/etc/hosts", f"{before}\n{first} storage7\n{b.ip} storage7\n")
    with a.address("2001:db8::1/64"), b.address("2001:db8::2/64"):
        a.daemon(), b.daemon({"network.listen": b.ip})
        client, listener = Puppet(a, transport=transport), Puppet(b).listen()
        assert a.run("getent ahosts storage7").stdout.startswith(first)

        for app in (client, Puppet(a, transport=transport)):
            caller, _ = connect(app, listener, address="storage7")
            assert caller.info.peer == f"{b.ip}:7620"
        assert not rows(listener.puppet, "failures")


def test_a_name_whose_address_dies_under_its_channel(a, b, transport):
    before = a.read("/etc/hosts")
    a.defer(lambda: a.write("/etc/hosts", before))
    a.write("/etc/hosts", f"{before}\n2001:db8::2 storage7\n{b.ip} storage7\n")
    with a.address("2001:db8::1/64"), b.address("2001:db8::2/64"):
        client, listener = start(a, b, transport)
        connect(client, listener, address="storage7")

        with b.drop("ip6 daddr 2001:db8::2"):
            connect(Puppet(a, transport=transport), listener, address="storage7")[0].ping()


def test_a_name_with_no_live_address_fails_for_its_first(a, b):
    before = a.read("/etc/hosts")
    a.defer(lambda: a.write("/etc/hosts", before))
    a.write("/etc/hosts", f"{before}\n2001:db8::2 storage7\n{b.ip} storage7\n")
    with a.address("2001:db8::1/64"), b.address("2001:db8::2/64"):
        a.daemon()

        caller = Puppet(a).resolve("storage7").create_qp().connect("x")

        fails(caller, "no_peer_daemon", "2001:db8::2")


def test_a_caller_is_not_known_by_an_address_that_it_only_claims(rails, a, b):
    client, listener = start(a, b, "tcp", UNCHECKED)
    await_rail(client, listener.puppet)
    with b.changed(f"ip route add {RAIL_A} via {a.ip}", f"ip route delete {RAIL_A}"):
        client.resolve(b.ip, device="rxe1").create_qp().connect(listener.service)

        info = listener.request().info

        assert (info.device, info.peer) == ("rxe0", f"{a.ip}:7620")


def test_a_rule_for_the_dialled_address_keeps_its_rail(rails, a, b):
    with ExitStack() as stack:
        for change in (
            f"route {{}} default via {RAIL_A} table 7",
            f"rule {{}} from {RAIL_B} table 7",
        ):
            stack.enter_context(
                b.changed(*(f"ip {change.format(verb)}" for verb in ("add", "delete")))
            )
        client, listener = start(a, b, "tcp", UNCHECKED)
        await_rail(client, listener.puppet)

        client.resolve(RAIL_B, device="rxe0").create_qp().connect(listener.service)

        assert listener.request().info.device == "rxe1"
