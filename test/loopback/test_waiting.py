# SPDX-License-Identifier: BSD-2-Clause
"""Callers that start before the service, or before either daemon."""

import pytest

from lab import wait_until
from support import Failure, fails, rows, status


def await_refusals(app, count, before=0):
    """A caller that waits shows only in the number of messages that its daemon has had."""
    wait_until(lambda: status(app)["messages_received"] >= before + count, "the refusals")


def test_a_caller_outwaits_a_missing_service_with_the_same_qp(client, server, a, b):
    failures = rows(client, "failures"), rows(server, "failures")
    before = status(client)["messages_received"]
    caller = client.resolve(b.ip).create_qp()
    qpn = caller.qp.qpn
    caller.connect("late", wait=True, data=b"kept")
    await_refusals(client, 6, before)
    assert (caller.info.state, caller.qp.state) == ("connecting", "INIT")

    acceptor = server.listen("late").request().accept().ready()

    caller.ready().ping()
    assert (acceptor.info.peer_qpn, acceptor.info.data) == (qpn, b"kept")
    assert not client.totals()["flushed"]
    assert [len(rows(app, "failures")) for app in (client, server)] == [*map(len, failures)]


def test_a_wait_in_vain_names_what_was_missing(client, b):
    caller = client.resolve(b.ip).create_qp().connect("never", wait=True, timeout_ms=1500)
    fails(caller, "no_service", "waited in vain", "never")


def test_a_reject_is_not_outwaited(client, listener):
    caller = client.dial(listener, wait=True)
    listener.request().reject()
    fails(caller, "rejected")


def test_a_caller_that_waits_can_give_up(client, b):
    before = status(client)["messages_received"]
    caller = client.resolve(b.ip).create_qp().connect("never", wait=True)
    await_refusals(client, 4, before)
    fails(caller.disconnect(), "closed")


def test_only_a_connect_can_wait(client, listener):
    client.dial(listener)
    with pytest.raises(Failure, match="only a connect"):
        listener.request().accept(wait=True)


def test_a_short_wait_ends_in_one_counted_failure(client, server):
    before = sum(row["count"] for row in rows(client, "failures"))
    caller = client.resolve(server.host.ip).create_qp().connect("absent", wait=True, wait_ms=200)

    caller.expect("failed", reason="no_service")

    assert sum(row["count"] for row in rows(client, "failures")) == before + 1
