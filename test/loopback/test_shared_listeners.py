# SPDX-License-Identifier: BSD-2-Clause
"""Processes of one user that share a service."""

import signal

import pytest

from support import Failure, Puppet, fails, rows, wait_for_status


@pytest.fixture
def client(a, b, transport):
    a.daemon(keep=True), b.daemon(keep=True)
    return Puppet(a, transport=transport)


def share(host, **options):
    return Puppet(host, "bob").listen("shared", shared=True, **options)


def test_idle_workers_take_turns(client, b):
    workers = [share(b, serve=True) for _ in range(3)]
    assert client.connect_many(workers[0], 6, window=1) == {"ready": 6}
    assert [worker.puppet.totals()["request"] for worker in workers] == [2, 2, 2]


@pytest.mark.guests_only("needs several users")
def test_another_user_cannot_share(b):
    b.daemon(keep=True)
    share(b)
    with pytest.raises(Failure, match="service_taken"):
        Puppet(b, "alice").listen("shared", shared=True)


def test_both_must_ask_to_share_on_the_same_terms(b):
    b.daemon(keep=True)
    share(b)
    with pytest.raises(Failure, match="service_taken"):
        Puppet(b, "bob").listen("shared")
    with pytest.raises(Failure, match="does not share it with the same device"):
        share(b, device="rxe0")


@pytest.mark.parametrize("how", ["stop", "close", "exit", "kill"])
def test_undecided_requests_pass_to_another_listener(client, b, how):
    leaving = share(b, no_request_events=True, backlog=1)
    callers = [client.dial(leaving, data=bytes([number])) for number in range(3)]
    wait_for_status(b, handshakes=3)
    staying = share(b)

    getattr(leaving if how in ("stop", "close") else leaving.puppet, how)()

    acceptors = [staying.request().accept().ready() for _ in callers]
    assert sorted(acceptor.info.data[0] for acceptor in acceptors) == [0, 1, 2]
    for caller in callers:
        caller.ready().ping()


def test_the_last_listener_to_stop_refuses_its_requests(client, b):
    only = share(b, no_request_events=True)
    caller = client.dial(only)
    wait_for_status(b, handshakes=1)
    only.stop()
    fails(caller, "no_service")
    with pytest.raises(Failure, match="has been stopped"):
        only.puppet.call("get_request", listener=only.id)


@pytest.mark.soft_roce
def test_a_server_is_replaced_under_300_connects(client, b):
    def serve():
        server = b.start("qplink serve shared --shared --json", user="bob")
        server.expect("listening")
        return server

    failures = rows(b, "failures")
    old, new = serve(), serve()
    client.start_many(b.ip, "shared", 300, window=32)
    old.expect("connected")

    old.signal(signal.SIGTERM)

    assert client.outcomes() == {"ready": 300}
    assert len(rows(b, "failures")) == len(failures)
    client.close()
    assert old.wait() == 0
    assert 0 < sum(event["event"] == "connected" for event in old.events) < 150
    new.expect("connected")
