# SPDX-License-Identifier: BSD-2-Clause
"""Paths are tried before they are used, and chosen among by what works."""

from contextlib import ExitStack

import pytest

from lab import ROCE, UD_PACKETS, wait_until
from support import Puppet, connect, fails, status
from support.rails import RAIL_A, RAIL_B, await_rail, listed, start, start_on_rails


def devices(ends):
    return [end.info.device for end in ends]


@pytest.mark.soft_roce
@pytest.mark.parametrize("default_route", [False, True], ids=["bare", "default_route"])
def test_only_the_second_ports_share_a_subnet(a, b, transport, default_route):
    with ExitStack() as stack:
        for host, rail in ((a, RAIL_A), (b, RAIL_B)):
            stack.enter_context(host.without_device())
            stack.enter_context(host.second_device(f"10.{host.number}.0.1/24"))
            stack.enter_context(host.second_device(f"{rail}/24", "rxe2", 2))
            if default_route:
                host.run(f"ip route add 10.0.0.0/8 via 10.{host.number}.0.254")
        client, listener = start_on_rails(a, b, transport)

        ends = connect(client, listener)

        assert devices(ends) == ["rxe2", "rxe2"]
        ends[0].ping()


def test_only_the_second_addresses_of_one_port_share_a_subnet(a, b, transport):
    with ExitStack() as stack:
        for host, rail in ((a, RAIL_A), (b, RAIL_B)):
            stack.enter_context(host.without_device())
            stack.enter_context(host.second_device(f"{rail}/24"))
            stack.enter_context(host.address(f"10.{host.number}.0.1/24", "lab1"))
        client, listener = start(a, b, transport)
        for app in (client, listener.puppet):
            await_rail(app, network="10.")

        caller, _ = connect(client, listener)

        assert caller.info.gid == f"::ffff:{RAIL_A}"
        caller.ping()


@pytest.mark.soft_roce
@pytest.mark.parametrize("dropper", ["caller", "acceptor"])
def test_a_connect_over_a_dropped_rail_fails_and_says_so(a, b, transport, dropper):
    client, listener = start(a, b, transport)

    with (a if dropper == "caller" else b).drop(ROCE):
        fails(client.dial(listener), "no_path", "do not cross", "rxe0 port 1", "4791")
        assert not listener.puppet.totals()["request"]

    caller, acceptor = connect(client, listener)
    assert (caller.info.path_state, acceptor.info.path_state) == ("working", "working")


def test_a_short_deadline_on_a_dropped_rail_names_the_fabric(a, b, transport):
    client, listener = start(a, b, transport)
    with b.drop(ROCE):
        fails(client.dial(listener, timeout_ms=1500), "timed_out", "4791")


@pytest.mark.soft_roce
def test_a_dropped_rail_gives_way_to_one_that_works(rails, a, b, transport):
    client, listener = start_on_rails(a, b, transport)
    with b.drop(ROCE, "eth0"):
        for app in (client, Puppet(a, transport=transport)):
            ends = connect(app, listener)
            assert devices(ends) == ["rxe1", "rxe1"]
            ends[0].ping()

    wait_until(lambda: client.resolve(b.ip).info.device == "rxe0", "the usual rail's return")


@pytest.mark.parametrize("named", ["device", "source", "setting", "listener"])
def test_what_is_named_is_never_replaced(rails, a, b, transport, named):
    client, listener = start_on_rails(
        a, b, transport, {"network.device": "rxe1"} if named == "setting" else None
    )
    options = {"device": {"device": "rxe1"}, "source": {"source": RAIL_A}}.get(named, {})
    if named == "listener":
        listener, options = listener.puppet.listen(device="rxe1"), {"device": "rxe1"}

    with b.drop(ROCE, "lab1"):
        caller = client.resolve(RAIL_B, **options).create_qp().connect(listener.service)

        fails(caller, "no_path", "do not cross", "rxe1 port 1")


@pytest.mark.soft_roce
def test_a_path_is_tried_once_and_in_one_round_trip(a, b, transport):
    """A question, an answer that asks in turn, and its answer, which travels beside the REQ."""
    patient = {"peers.timeout": "1h", "network.idle_timeout": "1h", "ud.retry_max": "20s"}
    patient |= {"ud.retry_min": "10s", "ud.retry_initial": "10s"}
    client, listener = start(a, b, transport, patient)
    server = listener.puppet.serve()

    for count in (1, 50):
        assert client.connect_many(server, count) == {"ready": count}
        assert [status(app)["path_checks"] for app in (client, server.puppet)] == [2, 1]
        client.call("close_all")


def test_a_fabric_that_drops_only_ud_can_go_unchecked(a, b):
    a.daemon(), b.daemon({"network.check_paths": "no"})
    client, listener = Puppet(a), Puppet(b).listen()

    with b.drop(UD_PACKETS):
        ends = connect(client, listener)
        ends[0].ping()

    assert [listed(end.puppet)[0]["path_state"] for end in ends] == ["unchecked", "unchecked"]
    assert a.run(f"qplink paths {b.ip} --json").expect("path")["state"] == "unchecked"
