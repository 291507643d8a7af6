# SPDX-License-Identifier: BSD-2-Clause
"""Who is reported dead, with which reason, and who is not."""

import signal

import pytest

from lab import ROCE, TCP
from support.lanes import Lanes, outlast_peer_timeout

pytestmark = pytest.mark.soft_roce


@pytest.fixture
def lanes(pair):
    return Lanes(pair)


def assert_untouched(ends):
    for caller, acceptor in ends:
        assert (caller.info.state, acceptor.info.state) == ("ready", "ready")
        caller.ping()


def test_a_death_is_told_from_a_close_and_flushes_unless_opted_out(lanes):
    def check(lane):
        closed, flushed, spared = lane.connect(), lane.connect(), lane.connect(no_flush=True)
        closed[1].disconnect()
        closed[0].expect("disconnected", reason="peer_closed")
        with lane.near.app.deaf():
            lane.far.app.kill()
            flushed[0].expect("flushed")
        for conn, _ in (flushed, spared):
            conn.expect("disconnected", reason="peer_died")
        assert (flushed[0].qp.state, spared[0].qp.state) == ("ERR", "RTS")

    lanes.each(check)


def test_a_silent_host_is_lost_and_hears_of_it_on_its_return(lanes, b):
    ends = lanes.each(lambda lane: (lane.connect(), lane.connect(no_flush=True)))
    with b.frozen():
        for (flushed, _), (spared, _) in ends:
            flushed.expect("flushed")
            for conn in (flushed, spared):
                assert b.ip in conn.expect("disconnected", reason="host_lost")["message"]
            assert (flushed.qp.state, spared.qp.state) == ("ERR", "RTS")
    for (_, first), (_, second) in ends:
        first.expect("disconnected")
        second.expect("disconnected")
    assert_untouched(lanes.each(lambda lane: lane.connect()))


def test_a_host_is_lost_even_while_its_daemon_is_away(lanes, b):
    ends = lanes.each(lambda lane: lane.connect())
    lanes.kill_daemons(b)
    with b.frozen():
        for caller, _ in ends:
            caller.expect("disconnected", reason="host_lost")
    lanes.start_daemons(b)
    for _, acceptor in ends:
        acceptor.expect("disconnected")


@pytest.mark.parametrize("key", ["none", "/tmp/key"], ids=["plain", "keyed"])
def test_a_frozen_daemon_is_not_a_dead_host(pair, b, key):
    """With a key, the ud lane's dial stalls in TLS, with nothing more to write."""
    for host in pair:
        host.write("/tmp/key", f"qplink-keys 1\nkey 00000001 {'5a' * 32}\n", 0o600, "qplink")
    lanes = Lanes(pair, {"security.key_file": key}, keep=False)
    ends = lanes.each(lambda lane: (lane.connect(), lane.connect()))
    for side in lanes.sides(b):
        side.daemon.signal(signal.SIGSTOP)
    outlast_peer_timeout()
    assert_untouched(kept for kept, _ in ends)
    for _, (caller, _) in ends:
        caller.disconnect()

    for side in lanes.sides(b):
        side.daemon.signal(signal.SIGCONT)
    for _, (_, acceptor) in ends:
        acceptor.expect("disconnected", reason="peer_closed")
    assert_untouched(kept for kept, _ in ends)


@pytest.mark.parametrize("cut", [TCP, ROCE], ids=["control", "fabric"])
def test_one_network_alone_may_fail(lanes, b, cut):
    ends = lanes.each(lambda lane: (lane.connect(), lane.connect()))
    with b.drop(cut):
        for _, (caller, _) in ends:
            caller.disconnect()
        outlast_peer_timeout(1.5)
    for _, (_, acceptor) in ends:
        acceptor.expect("disconnected", reason="peer_closed")
    assert_untouched(kept for kept, _ in ends)


@pytest.mark.time_limit(400)
def test_a_reboot_has_its_own_reason_and_the_first_connect_works(pair, b):
    patient = {"peers.timeout": "1h"}
    lanes = Lanes(pair, patient, keep=False)
    old = lanes.each(lambda lane: lane.connect())
    b.reboot()
    for side in lanes.sides(b):
        side.start(patient)

    assert_untouched(lanes.each(lambda lane: lane.connect()))
    for caller, _ in old:
        caller.expect("disconnected", reason="host_rebooted")
        caller.expect("flushed")
