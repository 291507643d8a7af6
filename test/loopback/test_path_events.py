# SPDX-License-Identifier: BSD-2-Clause
"""What both ends are told when a path stops or returns, or a QP dies."""

import signal

import pytest

from lab import ROCE, wait_until
from support import Puppet, connect, rows, wait_for_status
from support.lanes import SETTINGS, outlast_peer_timeout
from support.rails import RAIL_B, listed, start, start_on_rails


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
    wait_for_status(listener.puppet, listeners=1)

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


def test_a_client_that_was_not_reading_gets_the_last_state_of_a_path(a, b):
    client, listener = start(a, b, "tcp")
    _, acceptor = connect(client, listener)
    listener.puppet.process.signal(signal.SIGSTOP)
    client.start_many(b.ip, listener.service, 200, receives=1, data=bytes(4096), timeout_ms=80000)
    wait_for_status(b, handshakes=200)

    with b.drop(ROCE):
        wait_until(lambda: rows(b, "peers")[0]["paths_dead"], "the path's death")
        listener.puppet.process.signal(signal.SIGCONT)
        acceptor.expect("path_down")
