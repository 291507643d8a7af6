# SPDX-License-Identifier: BSD-2-Clause
"""The six rules of the handshake, judged by what the kernel says of both QPs."""

import pytest

from lab import TCP, UD_PACKETS, wait_until
from support import Puppet, connect, rows, status, trapped, wait_for_status

pytestmark = pytest.mark.soft_roce

REMOTE_READ_AND_ATOMIC = 4 | 8
DEVICE_LIMIT = 128


def test_rule_1_a_new_qp_is_in_init(client, listener, b):
    for owner in ("library", "own"):
        caller = client.resolve(b.ip).create_qp(qp=owner)
        assert caller.qp.state == "INIT"
        caller.connect(listener.service)
        acceptor = listener.request().create_qp(qp=owner)
        assert acceptor.qp.state == "INIT"
        acceptor.accept().ready()
        caller.ready().ping()  # into the receives that were posted in INIT


def test_rule_2_rd_out_never_exceeds_the_peers_rd_in(client, listener):
    cases = [(16, 2, 2), (16, 3, 2), (3, 16, 3), (16, 0, 0), (0, 16, 0), (255, 255, DEVICE_LIMIT)]
    for rd_out, rd_in, agreed in cases:
        reads, serves = {"rd_out": rd_out, "rd_in": 1}, {"rd_out": 1, "rd_in": rd_in}
        caller_reads = connect(client, listener, reads, serves)
        acceptor_reads = connect(client, listener, serves, reads)[::-1]
        for reader, target in (caller_reads, acceptor_reads):
            ours, theirs = reader.qp, target.qp
            assert ours.max_qp_init_rd_atom == theirs.max_qp_rd_atom == DEVICE_LIMIT
            # Soft-RoCE rounds both depths up to a power of two.
            assert ours.max_rd_atomic == {3: 4}.get(agreed, agreed)
            assert theirs.max_dest_rd_atomic == {3: 4, 255: DEVICE_LIMIT}.get(rd_in, rd_in)
            assert ours.max_rd_atomic <= rd_in
            assert reader.info.rd_out == agreed


def test_rule_2_a_depth_below_the_stated_minimum_is_refused(client, listener):
    needs, serves = {"rd_out": 16, "min_rd_out": 3}, {"rd_in": 3}
    for ask, grant, who in ((needs, serves, "caller"), (serves, needs, "acceptor")):
        caller = client.dial(listener, **ask)
        acceptor = listener.request().accept(**grant)
        for end in (caller, acceptor):
            message = end.expect("failed", reason="depth_too_low")["message"]
            assert f"the {who} needs a read depth of 3 but would get 2" in message


def test_rule_3_the_acceptors_own_values_count(client, listener):
    def depths(ask, grant=None):
        qp = connect(client, listener, ask, grant)[1].qp
        return qp.max_dest_rd_atomic, qp.max_rd_atomic

    assert depths({"rd_out": 255, "rd_in": 32}, {"rd_in": 4, "rd_out": 8}) == (4, 8)
    assert depths({"rd_out": 2, "rd_in": 32}, {"rd_in": 64, "rd_out": 1}) == (64, 1)
    assert depths({"rd_out": 32, "rd_in": 2}) == (32, 2)


def test_rule_4_the_acceptor_is_in_rts_before_its_reply_leaves(ends, client, listener, b):
    caller = client.dial(listener)
    acceptor = listener.request()
    with trapped(b, "RTS"):
        acceptor.accept(data=b"reply")
        ends.mover(b).expect("trapped")
        # This answer would come behind a reply that had left already.
        client.resolve(b.ip).create_qp().connect("nobody").expect("failed", reason="no_service")
        assert (acceptor.qp.state, caller.info.state) == ("RTR", "connecting")
        assert [row["state"] for row in rows(listener.puppet, "list")][-1] == "accepting"
    assert caller.ready().info.data == b"reply"
    assert acceptor.qp.state == "RTS"


def test_rule_5_data_may_overtake_the_ready_event(client, server, listener, b, transport):
    caller = client.dial(listener)
    acceptor = listener.request()
    resent = status(server)["messages_resent"]
    # Nothing more from the caller's daemon arrives, and so no RTU, however often it is sent.
    with b.drop({"tcp": TCP, "ud": UD_PACKETS}[transport]):
        acceptor.accept()
        caller.ready().ping()
        acceptor.expect("received")
        if transport == "ud":
            wait_until(lambda: status(server)["messages_resent"] > resent, "REP to be sent again")
        assert acceptor.info.state == "connecting"
        wait_for_status(server, handshakes=1, connections=0)
        acceptor.notify().ready()
        wait_for_status(server, handshakes=0, connections=1)
    caller.check_read(acceptor)
    caller.disconnect()
    acceptor.expect("disconnected", reason="peer_closed")


@pytest.mark.parametrize("owner", ["library", "own"])
def test_rule_6_zero_is_a_real_depth(client, listener, b, owner):
    caller = client.resolve(b.ip).create_qp(qp=owner)
    assert not caller.qp.qp_access_flags & REMOTE_READ_AND_ATOMIC
    caller.connect(listener.service, rd_in=4, rd_out=4)
    acceptor = listener.request().create_qp(qp=owner).accept(rd_in=0, rd_out=4).ready()

    closed, opened = acceptor.qp, caller.ready().qp
    assert (closed.max_dest_rd_atomic, opened.max_rd_atomic) == (0, 0)
    assert not closed.qp_access_flags & REMOTE_READ_AND_ATOMIC
    assert opened.qp_access_flags & REMOTE_READ_AND_ATOMIC == REMOTE_READ_AND_ATOMIC
    caller.check_write(acceptor)
    acceptor.check_read(caller)


def test_only_the_chosen_process_moves_the_qp(ends, client, listener, pair):
    processes = [*ends.puppets.values(), *ends.daemons.values()]
    seen = {each.process: len(each.process.events) for each in processes}
    for end in connect(client, listener):
        assert (end.qp.state, end.info.drive) == ("RTS", ends.drive)
    for host in pair:
        ends.mover(host).expect("modify", state="RTS")
    for process, start in seen.items():
        moves = [event["state"] for event in process.events[start:] if event["event"] == "modify"]
        assert moves == (["RTR", "RTS"] if process is ends.mover(process.host) else [])


@pytest.fixture
def scarce(a, b):
    """A client, and a server and its daemon, where one user's QPs share an rd_in of 20."""
    port, socket = {"network.port": 7621}, "/run/qplink/two.sock"
    near = a.daemon(port, socket=socket)
    far = b.daemon(port | {"qp.total_rd_in": 26}, socket=socket)
    return Puppet(a, env=near.env), Puppet(b, env=far.env), far


def depths(pair):
    return pair[0].qp.max_rd_atomic, pair[1].qp.max_dest_rd_atomic


def test_rule_2_connections_share_a_devices_total_depth(scarce):
    client, server, far = scarce
    listener = server.listen()
    first = connect(client, listener)
    assert depths(first) == (16, 16)
    assert depths(connect(server, client.listen(), grant={"rd_out": 16})[::-1]) == (4, 4)
    far.expect_line("rxe0 has an rd_in of only 4 left .* out of 26 .* qp.max_rd_in")
    assert depths(connect(client, listener)) == (0, 0)

    far.restart()
    wait_for_status(server, connections=3, orphans=0, listeners=1)
    refused = client.dial(listener, min_rd_out=1)
    listener.request().accept()
    refused.expect("failed", reason="depth_too_low")

    first[0].close()
    first[1].expect("disconnected")
    last = connect(client, listener, grant={"rd_in": 128}, ask={"rd_out": 128})
    assert depths(last) == (16, 16)
    last[0].check_read(last[1])


def test_rule_2_an_accept_gets_what_earlier_requests_did_not_take(scarce):
    client, server, _ = scarce
    listener = server.listen()
    calls = [(client.dial(listener), listener.request()) for _ in range(3)]
    assert [request.info.rd_in for _, request in calls] == [16, 4, 0]
    for caller, request in calls:
        acceptor = request.accept(rd_in=1).ready()
        assert depths((caller.ready(), acceptor)) == (1, 1)


def test_rule_2_a_manual_accept_keeps_the_depth_that_it_was_shown(scarce):
    client, server, _ = scarce
    listener = server.listen()
    client.dial(listener, rd_out=1)
    request = listener.request().create_qp(qp="manual")
    assert depths(connect(client, listener)) == (16, 16)
    assert request.accept(rd_in=16).move().qp.max_dest_rd_atomic == 16
