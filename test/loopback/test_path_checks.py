# SPDX-License-Identifier: BSD-2-Clause
"""Paths are tried before they are used, chosen among by what works, and watched."""

import signal
from contextlib import ExitStack

import pytest

from lab import ROCE, UD_PACKETS, wait_until
from support import Puppet, connect, fails, rows, status
from support.lanes import SETTINGS, outlast_peer_timeout
from support.rails import RAIL_A, RAIL_B, await_rail, start


def start_on_rails(a, b, transport, settings=None):
    client, listener = start(a, b, transport, settings)
    await_rail(client, listener.puppet)
    return client, listener


def listed(app):
    return [row for row in rows(app, "list") if "qpn" in row]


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
def test_both_ends_hear_of_a_rail_that_stops_and_returns(rails, a, b, transport):
    client, listener = start_on_rails(a, b, transport)
    watch = a.start("qplink watch --json")
    watch.expect("watching")
    ends, others = connect(client, listener, address=RAIL_B), connect(client, listener)

    with b.drop(ROCE, "lab1"):
        for end in ends:
            assert RAIL_B in end.expect("path_down", device="rxe1")["message"]
            assert (end.info.state, end.info.path_state) == ("ready", "dead")
            states = {row["device"]: row["path_state"] for row in listed(end.puppet)}
            assert states == {"rxe0": "working", "rxe1": "dead"}
            assert rows(end.puppet, "peers")[0]["paths_dead"] >= 1
        watch.expect("path_down", device="rxe1")
        assert "dead" in a.run("qplink list", env={"COLUMNS": 80}).stdout
        connect(client, listener)[0].ping()

    for end in ends:
        end.expect("path_up")
        assert end.puppet.totals()["path_down"] == 1
    watch.expect("path_up", device="rxe1")
    ends[0].ping()
    others[0].ping()


def test_ping_and_serve_print_what_becomes_of_their_path(a, b):
    a.daemon(), b.daemon()
    serve = b.start("qplink serve x --json")
    serve.expect("listening")
    ping = a.start(f"qplink ping {b.ip} x --hold 100 --json")
    ping.expect("connected", path_state="working")
    ping.expect("holding")

    with b.drop(ROCE):
        ping.expect("path_down"), serve.expect("path_down")

    ping.expect("path_up"), serve.expect("path_up")


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM])
def test_an_absent_daemon_is_no_dead_path(a, b, how):
    a.daemon(SETTINGS)
    far = b.daemon(SETTINGS)
    listener = Puppet(b).listen()
    callers = [connect(Puppet(a, transport=each), listener)[0] for each in ("tcp", "ud")]

    if how == signal.SIGSTOP:
        with far.paused():
            outlast_peer_timeout(2.5)
    else:
        (far.kill if how == signal.SIGKILL else far.stop)()
        outlast_peer_timeout(2.5)
        far.start()

    for caller in callers:
        connect(caller.puppet, listener)
        assert not caller.puppet.totals()["path_down"] and caller.info.path_state == "working"


def test_a_restarted_daemon_reports_the_return_of_a_path(a, b, transport):
    near = a.daemon()
    b.daemon()
    caller, _ = connect(Puppet(a, transport=transport), Puppet(b).listen())
    with b.drop(ROCE):
        caller.expect("path_down")
        near.stop()

    near.start()

    caller.expect("path_up")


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


@pytest.mark.soft_roce
def test_an_application_lists_the_paths_to_a_host(rails, a, b):
    client, _ = start_on_rails(a, b, "tcp")

    def paths(**options):
        found = client.call("query", topic="paths", host=b.ip, **options)["rows"]
        return [(row["device"], row["peer_gid"], row["state"]) for row in found]

    first, second = ("rxe0", f"::ffff:{b.ip}", "working"), ("rxe1", f"::ffff:{RAIL_B}", "working")
    assert paths() == [first, second]
    assert paths(device="rxe1") == [second]
    with b.drop(ROCE, "lab1"):
        assert paths() == [first, (*second[:2], "dead")]
    assert paths() == [first, second]
    assert "start qplinkd there" in a.run(f"qplink paths {b.ip}:7999", status=1).stderr


@pytest.mark.soft_roce
def test_the_doctor_names_the_rail_that_is_dropped(rails, a, b, transport):
    client, listener = start_on_rails(a, b, transport, {"network.transport": transport})

    def doctor(arguments, status):
        checks = a.run(f"qplink doctor {arguments} --json", status=status).events
        return [(c["host"], c["rail"], c["result"]) for c in checks if c["check"] == "data_path"]

    assert doctor(b.ip, 0) == [(b.ip, "rxe0", "ok"), (b.ip, "rxe1", "ok")]
    with b.drop(ROCE, "lab1"):
        for address in (RAIL_B, b.ip):
            connect(client, listener, address=address)

        assert doctor(f"{RAIL_B} {b.ip}", 1) == [
            (RAIL_B, "rxe1", "failed"),
            (RAIL_B, "rxe0", "ok"),
            (b.ip, "rxe0", "ok"),
            (b.ip, "rxe1", "failed"),
        ]
        assert doctor(f"{b.ip} --device rxe0", 0) == [(b.ip, "rxe0", "ok")]
        assert "rxe1 port 1" in a.run(f"qplink doctor {b.ip} --device rxe1", status=1).stdout


@pytest.mark.guests_only("the model's ports do not follow a link's state")
@pytest.mark.parametrize("flapper", ["caller", "acceptor"])
def test_a_link_that_goes_down_under_an_idle_connection(rails, a, b, transport, flapper):
    """It is the second rail's, because the kernel's own manager does not outlive that either."""
    client, listener = start_on_rails(a, b, transport)
    ends, others = connect(client, listener, address=RAIL_B), connect(client, listener)

    with (a if flapper == "caller" else b).changed("ip link set lab1 down", "ip link set lab1 up"):
        for end in ends:
            message = end.expect("disconnected", reason="no_path")["message"]
            assert "in ERR after a change of rxe1 port 1" in message

    others[0].ping()
    wait_until(lambda: "dead" not in a.run(f"qplink paths {RAIL_B}").stdout, "the rail's return")
    connect(client, listener, address=RAIL_B)[0].ping()


@pytest.mark.guests_only("the model has no RDMA netlink")
def test_list_shows_the_real_state_of_a_qp(a, b):
    client, listener = start(a, b, "tcp")
    caller, acceptor = connect(client, listener)
    assert listed(client)[0]["qp_state"] == "RTS"

    acceptor.target["rkey"] += 1
    assert caller.rdma("write", acceptor) != "success"

    wait_until(lambda: listed(client)[0]["qp_state"] == "ERR", "the QP's error")
