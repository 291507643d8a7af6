# SPDX-License-Identifier: BSD-2-Clause
"""Daemons that are killed, stopped and started again under their applications."""

import signal

import pytest

from lab import together, wait_until
from support import Failure, connect, wait_for_status, wait_until_empty
from support.lanes import Lanes, outlast_peer_timeout

pytestmark = pytest.mark.soft_roce

CONNECTIONS = 100
RESTARTS = 20


@pytest.fixture
def lanes(pair):
    return Lanes(pair, {"daemon.grace": "1min"})


def await_claims(side, **wanted):
    wait_for_status(side.app, **{"orphans": 0, "closing": 0, **wanted})


def test_traffic_goes_on_through_restarts(lanes, a, b):
    def begin(lane):
        listener = lane.far.app.serve()
        assert lane.near.app.connect_many(listener, CONNECTIONS) == {"ready": CONNECTIONS}
        wait_until(lambda: lane.far.app.totals()["ready"] == CONNECTIONS)
        lane.near.app.start_traffic(pause_ms=400)
        return listener

    listeners = dict(zip(lanes, lanes.each(begin)))
    for number in range(RESTARTS):
        hosts = [(a,), (b,), (a, b)][number % 3]
        lanes.kill_daemons(*hosts)
        if number == RESTARTS // 2:
            outlast_peer_timeout(3)
        lanes.start_daemons(*hosts)
    together(*(side.daemon.restart for side in lanes.sides(a, b)))

    def end(lane):
        for side in (lane.near, lane.far):
            await_claims(side, connections=CONNECTIONS)
        traffic = lane.near.app.sweep()
        assert traffic["sweeps"] > 2 and traffic["answered"] == traffic["sweeps"] * CONNECTIONS
        for side in (lane.near, lane.far):
            totals = side.app.totals()
            assert (totals["disconnected"], totals["work_errors"], totals["flushed"]) == (0, 0, 0)

        lane.near.app.call("close_all")
        wait_until(lambda: lane.far.app.totals()["peer_closed"] == CONNECTIONS)
        assert lane.near.app.connect_many(listeners[lane], 1) == {"ready": 1}

    lanes.each(end)


def test_a_stopped_client_keeps_its_connections_until_it_is_gone(lanes, b):
    def begin(lane):
        doomed = lane.far.another_app()
        ends = lane.connect(), lane.connect(server=doomed)
        for app in (lane.far.app, doomed):
            app.process.signal(signal.SIGSTOP)
        return ends

    ends = lanes.each(begin)
    lanes.kill_daemons(b)
    lanes.start_daemons(b)
    for side in lanes.sides(b):
        wait_for_status(b, side.daemon.env, orphans=2)
    outlast_peer_timeout(1.25)

    for lane, ((caller, acceptor), (bereft, doomed)) in zip(lanes, ends):
        assert lane.near.app.totals()["disconnected"] == 0
        doomed.puppet.kill()
        bereft.expect("disconnected", reason="peer_died")
        lane.far.app.process.signal(signal.SIGCONT)
        caller.ping()
        acceptor.disconnect()
        caller.expect("disconnected", reason="peer_closed")


@pytest.mark.parametrize("away", ["b", "ab"])
def test_what_ended_meanwhile_is_reported_once(pair, lanes, away):
    hosts = [host for host in pair if host.name in away]

    def begin(lane):
        client, server, quitter = together(lane.near.another_app, *[lane.far.another_app] * 2)
        return {
            **{name: lane.connect() for name in ("kept", "near closes", "far closes")},
            "near dies": lane.connect(client=client),
            "far dies": lane.connect(server=server),
            "far closes its context": lane.connect(server=quitter),
        }

    cases = dict(zip(lanes, lanes.each(begin)))
    lanes.kill_daemons(*hosts)
    for ends in cases.values():
        ends["near closes"][0].close()
        ends["far closes"][1].close()
        ends["near dies"][0].puppet.kill()
        ends["far dies"][1].puppet.kill()
        ends["far closes its context"][1].puppet.call("close_context")
    lanes.start_daemons(*hosts)

    def check(lane):
        ends = cases[lane]
        ends["near closes"][1].expect("disconnected", reason="peer_closed")
        ends["far closes"][0].expect("disconnected", reason="peer_closed")
        ends["near dies"][1].expect("disconnected", reason="peer_died")
        ends["far dies"][0].expect("disconnected", reason="peer_died")
        ends["far closes its context"][0].expect("disconnected", reason="peer_died")
        # A second reconciliation must bring no news.
        lane.far.daemon.restart()
        for side in (lane.near, lane.far):
            await_claims(side, connections=1)
        ends["kept"][0].ping()
        assert [side.app.totals()["disconnected"] for side in (lane.near, lane.far)] == [3, 2]

    lanes.each(check)


@pytest.mark.parametrize("away", ["near", "far"])
def test_handshakes_in_flight_finish_or_fail_with_a_reason(lanes, away):
    def check(lane):
        side, listener = getattr(lane, away), lane.far.app.listen()
        undecided = lane.near.app.dial(listener), listener.request()
        caller = lane.near.app.resolve(listener.host.ip).create_qp(qp="manual")
        replied = caller.connect(listener.service), listener.request().accept()
        caller.expect("move")

        side.daemon.kill()
        side.daemon.start()
        for conn in (undecided[1], *replied):
            assert conn.expect("failed")["reason"] in ("daemon_restarted", "cancelled")
        # A request that the new daemon meets for the first time may simply be shown again.
        undecided[0].close()
        listener.close()
        connect(lane.near.app, lane.far.app.listen())[0].ping()
        for side in (lane.near, lane.far):
            side.app.reset()
            wait_until_empty(side.app)

    lanes.each(check)


def test_a_connect_waits_for_its_daemon_to_return(lanes, a):
    def check(lane):
        listener = lane.far.app.listen()
        caller = lane.near.app.resolve(listener.host.ip).create_qp()
        hasty = lane.near.app.resolve(listener.host.ip).create_qp()
        lane.near.daemon.kill()
        with pytest.raises(Failure):  # by then the library has seen the loss
            lane.near.app.call("query", topic="status", timeout_ms=100)
        hasty.connect(listener.service, timeout_ms=100).expect("failed", reason="no_daemon")
        caller.connect(listener.service)
        lane.near.daemon.start()
        listener.request().accept().ready()
        caller.ready().ping()

    lanes.each(check)


def test_a_caller_waits_for_a_listener_that_has_yet_to_register_again(lanes):
    def check(lane):
        listener, prompt = lane.far.app.listen(), lane.far.another_app()
        lane.far.app.process.signal(signal.SIGSTOP)
        lane.far.daemon.restart()
        behind = prompt.listen()
        caller = lane.near.app.dial(listener)
        connect(lane.near.app, behind)  # so the first request has reached the new daemon

        lane.far.app.process.signal(signal.SIGCONT)
        listener.request().accept().ready()
        caller.ready().ping()

    lanes.each(check)


def test_a_user_at_its_quota_keeps_its_connections(lanes):
    """The peer names them before they are claimed, and they must not count twice."""

    def check(lane):
        ends = lane.connect(), lane.connect()
        lane.far.app.process.signal(signal.SIGSTOP)
        lane.far.daemon.restart({"limits.user_connections": 2})
        wait_for_status(lane.far.host, lane.far.daemon.env, orphans=2)

        lane.far.app.process.signal(signal.SIGCONT)
        # Not through the application, whose question could still go to the old daemon's socket.
        wait_for_status(lane.far.host, lane.far.daemon.env, orphans=0, connections=2)
        for caller, _ in ends:
            caller.ping()

    lanes.each(check)
