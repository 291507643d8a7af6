# SPDX-License-Identifier: BSD-2-Clause
"""What a handshake does at once, and what it does not wait for."""

import errno
import time

import pytest

from lab import wait_until
from support import Puppet, fails, rows
from support.trap import trap_env, trapped


def start(a, b, drive, transport="tcp"):
    """Fresh daemons, which take an adapter to be slow until they have timed it."""
    daemons = [host.daemon({"qp.drive": drive}, env=trap_env(host)) for host in (a, b)]
    client = Puppet(a, transport=transport, env=trap_env(a))
    return daemons, client, Puppet(b, env=trap_env(b)).listen()


def await_state(app, state):
    wait_until(lambda: state in [row["state"] for row in rows(app, "list")], f"the state {state}")


@pytest.mark.soft_roce
@pytest.mark.parametrize("drive", ["daemon", "client"])
def test_both_ends_move_at_once_and_ready_waits_for_the_reply(a, b, drive, transport):
    _, client, listener = start(a, b, drive, transport)
    caller = client.dial(listener)
    with trapped(b, "RTR"):
        acceptor = listener.request().accept(data=b"reply")

        await_state(client, "moved")
        assert (caller.qp.state, caller.info.state) == ("RTS", "connecting")

    assert caller.ready().info.data == b"reply"
    caller.check_read(acceptor.ready())


@pytest.mark.parametrize("end", ["error", "deadline", "restart"])
def test_a_caller_that_has_moved_hears_of_an_accept_that_does_not_finish(a, b, transport, end):
    daemons, client, listener = start(a, b, "client", transport)
    caller = client.dial(listener, timeout_ms=6000 if end == "deadline" else 0)
    with trapped(b, "RTS", errno.EINVAL):
        with trapped(b, "RTR"):
            listener.request().accept()
            await_state(client, "moved")
            if end == "deadline":
                fails(caller, "timed_out")
            elif end == "restart":
                daemons[1].kill(), daemons[1].start()
                fails(caller, "daemon_restarted")
        if end == "error":
            fails(caller, "peer_qp_failed", "RTS")


def test_a_manual_caller_is_not_asked_to_move_before_the_reply(a, b):
    _, client, listener = start(a, b, "client")
    caller = client.resolve(b.ip).create_qp(qp="manual").connect(listener.service)
    with trapped(b, "RTS"):
        listener.request().accept()
        await_state(listener.puppet, "accepting")
        # This answer would come behind an OFFER.
        client.resolve(b.ip).create_qp().connect("nobody").expect("failed")
        assert not client.totals()["move"]
    caller.move().confirm().ready()


@pytest.mark.soft_roce
def test_an_acceptor_moves_its_qp_without_waiting_for_its_daemon(a, b):
    daemons, client, listener = start(a, b, "client")
    caller = client.dial(listener)
    acceptor = listener.request().create_qp()

    with daemons[1].paused():
        acceptor.accept()
        wait_until(lambda: acceptor.qp.state == "RTS", "the move")

    caller.ready().check_read(acceptor.ready())


@pytest.mark.guests_only("the model reuses a GID's index")
def test_a_plan_that_the_daemon_does_not_share_never_reaches_the_caller(a, b):
    with b.address("192.0.2.12/24"):
        daemons, client, listener = start(a, b, "client")
        caller = client.resolve("192.0.2.12").create_qp().connect(listener.service)
        acceptor = listener.request().create_qp()
        with daemons[1].paused():
            acceptor.accept()
            wait_until(lambda: acceptor.qp.state == "RTS", "the move")
            for change in ("delete 192.0.2.12/24", "add 192.0.2.12/24"):
                b.run(f"ip address {change} dev eth0")

        fails(caller, "peer_qp_failed", "changed after the QP was moved")


def test_a_caller_that_has_moved_is_not_ready_once_its_address_has_gone(a, b):
    _, client, listener = start(a, b, "daemon")
    with trapped(b, "RTS"):
        with a.address("192.0.2.11/24"):
            client.expect("device_changed")
            caller = client.resolve(b.ip, source="192.0.2.11").create_qp().connect(listener.service)
            listener.request().accept()
            await_state(client, "moved")
        fails(caller, "no_path", "has lost the QP's GID")


def test_a_blocking_call_moves_its_own_qp_once_the_destination_has_answered(a, b):
    for host in (a, b):
        host.daemon({"qp.drive": "client"})
    client, server = Puppet(a), Puppet(b).serve()

    def workers_wake_ups():
        tasks = f"/proc/{client.process.pid}/task"
        states = [a.read(f"{tasks}/{task}/status") for task in a.listdir(tasks)]
        workers = [text for text in states if "qplink-worker" in text]
        assert workers
        if all("S (sleeping)" in text for text in workers):
            return [text.split("\nvoluntary_ctxt_switches:")[1].split()[0] for text in workers]
        return None

    client.dial(server, blocking=True)
    before = wait_until(workers_wake_ups, "the workers to sleep")
    for _ in range(3):
        client.dial(server, blocking=True).ping()
    assert workers_wake_ups() == before


@pytest.mark.parametrize("drive", ["daemon", "client"])
def test_as_many_moves_are_in_flight_as_mlx5_takes(a, b, drive):
    for host in (a, b):
        host.daemon({"qp.drive": drive})
    client, server = Puppet(a), Puppet(b).serve()
    client.dial(server).ready()

    with a.intercept("modify_qp", qp_state=2) as held:
        client.start_many(b.ip, server.service, 40)
        wait_until(lambda: len(held) >= 31, "31 moves at once")
    assert client.outcomes() == {"ready": 40}


@pytest.mark.soft_roce
def test_a_resolve_is_kept_until_something_changes(a, b):
    daemon = a.daemon()
    client = Puppet(a)
    assert client.resolve(b.ip).info.transport == "tcp"
    time.sleep(1.2)  # An answer about a name would be forgotten by now.
    with daemon.paused():
        assert client.resolve(b.ip, timeout_ms=1000).info.gid == f"::ffff:{a.ip}"

    with a.address("192.0.2.11/24"):
        client.expect("device_changed")
        client.resolve(b.ip)
        route = f"{b.ip} dev eth0 src 192.0.2.11"
        with a.changed(f"ip route add {route}", f"ip route delete {route}"):
            wait_until(lambda: client.resolve(b.ip).info.gid == "::ffff:192.0.2.11", "the route")
