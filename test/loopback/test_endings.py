# SPDX-License-Identifier: BSD-2-Clause
"""Attempts that fail and connections that end: each has a reason, and leaves nothing behind."""

import errno
import os
import struct

import pytest

from support import Failure, Puppet, connect, fails, trap_env, trapped, wait_until_empty

pytestmark = pytest.mark.soft_roce


def test_no_daemon_at_the_peer(client, b):
    caller = client.resolve(f"{b.ip}:7999").create_qp().connect("x")
    fails(caller, "no_peer_daemon", b.ip, "start qplinkd")


def test_no_such_service(client, server, b):
    closed = server.listen("gone")
    closed.close()
    fails(client.dial(closed), "no_service", '"gone"', b.ip, "rxe0", "start the server")


def test_rejected(client, listener, b):
    caller = client.dial(listener)
    listener.request().reject()
    fails(caller, "rejected", b.ip, "rejected")


def test_deadline_passed(client, server, listener, a, b):
    caller = client.dial(listener, timeout_ms=2000)
    acceptor = listener.request()
    fails(caller, "timed_out", b.ip, "deadline")
    assert a.ip in acceptor.expect("failed", reason="timed_out")["message"]
    with pytest.raises(Failure, match="timed_out"):
        acceptor.accept()


def test_version_mismatch_names_both_ranges(client, b):
    hello_of_versions_7_to_9 = struct.pack("!HB4sBB", 9, 1, b"QPLK", 7, 9)
    b.start("busybox nc -l -p 7998", user="bob").write(hello_of_versions_7_to_9)
    b.wait_for_port(7998)
    caller = client.resolve(f"{b.ip}:7998").create_qp().connect("x")
    fails(caller, "version_mismatch", b.ip, "7 to 9", "1 to 1")


def test_rtr_failed_on_either_side(client, listener, a, b):
    cause = os.strerror(errno.EHOSTUNREACH)
    for host in (b, a):
        caller = client.dial(listener)
        with trapped(host, "RTR", error=errno.EHOSTUNREACH):
            acceptor = listener.request().accept()
            ours, theirs = (caller, acceptor) if host is a else (acceptor, caller)
            fails(ours, "qp_failed", "RTR", "rxe0", cause)
            fails(theirs, "peer_qp_failed", "RTR", host.ip, cause)
    connect(client, listener)[0].ping()


def test_cancelled_before_the_accept(client, listener, a):
    caller = client.dial(listener)
    acceptor = listener.request().create_qp()
    caller.close()
    fails(acceptor, "cancelled", a.ip)


def test_closed_during_a_blocked_rtr(ends, client, server, listener, a, b):
    for host in (b, a):
        caller = client.dial(listener)
        acceptor = listener.request()
        ours, theirs = (caller, acceptor) if host is a else (acceptor, caller)
        with trapped(host, "RTR"):
            acceptor.accept()
            ends.mover(host).expect("trapped")
            assert ours.close(), "the QP is given back while its RTR is in flight"
            fails(theirs, "cancelled")
            # This QP would get the other's handle, and its late RTR, if that were destroyed.
            bystander = ours.puppet.resolve(theirs.puppet.host.ip).create_qp()
            # The totals would also count a late release of an earlier test's connection.
            events = ours.puppet.process.events
            assert not [e for e in events if (e["event"], e.get("conn")) == ("released", ours.id)]
        ours.expect("released")
        assert bystander.qp.state == "INIT"
        wait_until_empty(client)
        wait_until_empty(server, listeners=1)


def test_a_disconnect_flushes_a_peer_that_waits_only_on_its_cq(client, server, listener):
    caller, acceptor = connect(client, listener)
    with server.deaf():
        caller.disconnect()
        acceptor.expect("flushed")
    acceptor.expect("disconnected", reason="peer_closed")
    caller.expect("disconnected", reason="closed")
    caller.expect("flushed")


def test_a_connection_may_opt_out_of_the_flush(client, listener):
    caller, acceptor = connect(client, listener, grant={"no_flush": True})
    caller.close()
    acceptor.expect("disconnected", reason="peer_closed")
    assert acceptor.qp.state == "RTS"


@pytest.mark.parametrize(
    "side, end", [("a", Puppet.exit), ("b", Puppet.kill)], ids=["exit", "kill"]
)
def test_a_process_that_goes_is_reported_at_any_stage(ends, pair, transport, side, end):
    doomed = Puppet(getattr(pair, side), "alice", transport=transport)
    survivor = ends.puppets[pair.b if side == "a" else pair.a]
    ready, attempts = [], []
    for client, server in ((doomed, survivor), (survivor, doomed)):
        listener = server.listen()
        ours = 0 if client is survivor else 1
        ready.append(connect(client, listener)[ours])

        undecided = client.dial(listener), listener.request().create_qp()
        # A manual end that never confirms keeps the handshake at its own transition.
        accepting = client.dial(listener), listener.request().create_qp(qp="manual")
        accepting[1].accept().expect("move")
        caller = client.resolve(listener.host.ip).create_qp(qp="manual").connect(listener.service)
        replied = caller, listener.request().accept()
        caller.expect("move")
        attempts += [stage[ours] for stage in (undecided, accepting, replied)]

    with survivor.deaf():
        end(doomed)
        for conn in ready + attempts:
            if conn.info.drive != "manual":
                conn.expect("flushed")
    for conn in ready:
        assert doomed.host.ip in conn.expect("disconnected", reason="peer_died")["message"]
    for conn in attempts:
        conn.expect("failed", reason="peer_died")


def test_a_process_killed_during_a_blocked_rtr(ends, client, b):
    doomed = Puppet(b, "bob", env=trap_env(b))
    listener = doomed.listen()
    caller = client.dial(listener)
    with trapped(b, "RTR"):
        listener.request().accept()
        (ends.mover(b) if ends.drive == "daemon" else doomed).expect("trapped")
        doomed.kill()
        fails(caller, "peer_died", b.ip)


def test_a_close_after_a_failed_work_request_leaves_nothing_stale(client, listener):
    caller, acceptor = connect(client, listener)
    caller.call("rdma", op="write", address=8, rkey=1)
    caller.expect("completed", status="remote access error")
    caller.call("send")

    caller.close()

    acceptor.expect("disconnected", reason="peer_closed")
    caller, acceptor = connect(client, listener)
    caller.check_write(acceptor)
