# SPDX-License-Identifier: BSD-2-Clause
"""Two ends that call each other with one key."""

import pytest

from lab import wait_until
from support import Failure, Puppet, connect, wait_for_status


def outcome(call):
    return call.puppet.process.expect_line(f'"event":"(ready|failed)","conn":{call.id}[,}}]')[1]


@pytest.mark.soft_roce
def test_calls_that_cross_give_one_connection(client, server, a, b):
    # Both calls are out before either service exists, so neither can have been first.
    calls = [
        app.resolve(host.ip).create_qp().connect(f"at-{host.name}", key=7, wait=True)
        for app, host in ((client, b), (server, a))
    ]
    client.serve("at-a"), server.serve("at-b")

    ends = {outcome(call): call for call in calls}

    assert ends["failed"].info.reason == "crossed" and ends["ready"].info.key == 7
    ends["ready"].ping()
    for app in (client, server):
        wait_for_status(app, connections=1, handshakes=0)


def test_a_context_may_call_itself_with_a_key(client):
    connect(client, client.listen(), {"key": 7})[0].ping()


def test_a_key_is_held_until_its_connection_ends(client, server, listener):
    caller, acceptor = connect(client, listener, {"key": 7})
    assert acceptor.info.key == 7
    back = client.listen()

    for app, target in ((client, listener), (server, back)):
        with pytest.raises(Failure, match="crossed.*0x7 already"):
            app.dial(target, key=7)
    connect(server, back, {"key": 8})

    caller.disconnect()
    acceptor.expect("disconnected")
    connect(server, back, {"key": 7})[0].ping()


def test_a_call_that_waits_in_vain_ends_or_wins_when_the_other_end_calls(client, server, a, b):
    """Which of the two goes on depends on the contexts' numbers, so both orders are tried."""
    reasons = []
    for key, (waiter, other) in enumerate(((client, server), (server, client)), 1):
        waiting = waiter.resolve(other.host.ip).create_qp().connect("absent", key=key, wait=True)
        call = other.dial(waiter.serve(), key=key)
        loser = waiting if outcome(call) == "ready" else call
        if loser is waiting:
            waiting.expect("failed")
        reasons.append((loser is waiting, loser.info.reason))
    assert sorted(reasons) == [(False, "crossed"), (True, "crossed")]


@pytest.mark.parametrize("request_is", ["ready", "undecided", "gone"])
def test_a_call_that_gave_way_and_is_accepted_all_the_same(client, server, a, request_is):
    """Which of two contexts gives way is random, so both are tried. A third takes its time."""
    slow = Puppet(a).listen()
    for one, other in (client, server), (server, client):
        listener = one.listen()
        call = one.dial(slow, key=7)
        late = slow.request()
        rival = other.dial(listener, key=7)
        wait_until(lambda: one.totals()["request"] or rival.info.state == "ended", "the verdict")
        if one.totals()["request"]:
            break
        call.close(), late.close(), rival.close()
    request = listener.request()
    if request_is == "ready":
        request.accept().ready()
    elif request_is == "gone":
        request.close()

    late.accept()

    if request_is == "ready":
        call.expect("failed", reason="crossed")
    else:
        call.ready()
    if request_is == "undecided":
        request.expect("failed", reason="crossed")
    with pytest.raises(Failure, match="crossed"):
        one.dial(slow, key=7)
    slow.puppet.close()
