# SPDX-License-Identifier: BSD-2-Clause
"""Several QPs that connect together or not at all."""

import pytest

from lab import wait_until
from support import Failure, trapped
from support.groups import connect_group, dial, join
from support.rails import listed

TYPES = ("rc", "uc", "rc")


@pytest.fixture
def listener(server):
    return server.listen(max_qps=8, backlog=1)


def test_one_request_connects_each_qp_to_its_twin(client, listener):
    caller = dial(client, listener, 4, data=b"ask", flow_label=0xFFFFE)
    acceptor = listener.request()
    assert (acceptor.info.qps, acceptor.info.data) == (4, b"ask")
    acceptor.create_qps().accept(data=b"grant").ready()

    assert caller.ready().info.data == b"grant"
    for index, (near, far) in enumerate(zip(caller.members, acceptor.members)):
        assert (near.info.qp_index, far.info.qp_index) == (index, index)
        assert (near.qp.dest_qp_num, far.qp.dest_qp_num) == (far.qp.qpn, near.qp.qpn)
        assert near.qp.flow_label == far.qp.flow_label == (0xFFFFE, 0xFFFFF, 1, 2)[index]
        near.check_write(far)
    assert listener.puppet.totals()["request"] == client.totals()["ready"] == 1
    assert sorted(row["qp_index"] for row in listed(client)) == [0, 1, 2, 3]


def test_groups_take_turns_in_a_backlog_of_one(client, listener):
    callers = [dial(client, listener, 3) for _ in range(3)]
    for _ in callers:
        listener.request().create_qps().accept()
    for caller in callers:
        caller.ready()


def test_a_reject_reaches_the_group_with_its_data(client, listener):
    caller = dial(client, listener, 3)
    listener.request().reject(b"no")

    caller.expect("failed", reason="rejected")
    assert caller.info.data == b"no"
    for member in caller.members:
        member.expect("flushed")
    assert client.totals()["failed"] == 1


def test_one_qp_that_cannot_connect_fails_them_all(client, listener):
    caller = dial(client, listener, 3)
    acceptor = listener.request()
    acceptor.members = [acceptor.member(i).create_qp(type=t) for i, t in enumerate(TYPES)]
    acceptor.accept()

    for group in (caller, acceptor):
        assert "an RC QP" in group.expect("failed", reason="no_path")["message"]
        for member in group.members:
            member.expect("flushed")
        assert {member.qp.state for member in group.members} == {"ERR"}
        assert not group.puppet.totals()["ready"]


def test_a_group_that_is_not_flushed_ends_as_one(client, listener):
    caller, acceptor = connect_group(client, listener, 3, no_flush=True)
    acceptor.close()

    caller.expect("disconnected", reason="peer_closed")
    assert not client.totals()["qp_lost"]


def test_a_member_has_no_control_messages_to_wait_for(client, listener):
    caller, _ = connect_group(client, listener, 2)
    with pytest.raises(Failure, match="invalid.*belong to a group"):
        caller.members[0].get_control()


def test_a_group_of_one_has_its_members_path_state(client, listener):
    caller, _ = connect_group(client, listener, 1)
    assert caller.info.path_state == caller.members[0].info.path_state == "working"


@pytest.mark.parametrize("rest", ["member", "group"])
def test_one_call_that_does_not_block_is_owed_the_event(client, b, rest):
    group = client.resolve(b.ip, qps=2)
    first, last = group.member(0), group.member(1)
    first.call("create_bare_qp", blocking=False)
    wait_until(lambda: first.info.qpn, "the first QP")

    (last if rest == "member" else group).call("create_bare_qp")

    group.expect("qp_created")


@pytest.mark.parametrize("most, words", [(0, "takes no groups"), (2, "up to 2 QPs, not 3")])
def test_a_listener_takes_only_the_groups_it_asks_for(client, server, most, words):
    caller = dial(client, server.listen(max_qps=most), 3)
    assert words in caller.expect("failed", reason="rejected")["message"]
    assert not server.totals()["request"]


def test_mistakes_are_named(client, listener):
    with pytest.raises(Failure, match="at most 128 QPs"):
        client.resolve(listener.host.ip, qps=129)
    with pytest.raises(Failure, match="set qps too"):
        client.resolve(listener.host.ip, all_rails=True)
    group = client.resolve(listener.host.ip, qps=2)
    member = group.member(0).create_qp()
    with pytest.raises(Failure, match="a member of the group has no QP"):
        group.connect(listener.service)
    with pytest.raises(Failure, match="a member alone"):
        member.connect(listener.service)
    with pytest.raises(Failure, match="cannot join the group"):
        client.resolve(listener.host.ip).create_qp().connect("x", join=group.id)


def test_a_group_outlives_a_qp_and_takes_another(client, listener):
    caller, acceptor = connect_group(client, listener, 2)
    listener.close()

    caller.members[0].disconnect().expect("qp_lost", reason="closed")
    acceptor.members[0].expect("qp_lost", reason="peer_qp_failed")
    caller.members[0].close()
    assert caller.send_control(b"still here") and acceptor.get_control() == b"still here"
    near, far = join(caller, acceptor)

    assert (near.info.qp_index, far.info.qp_index, acceptor.info.qps) == (2, 2, 3)
    near.check_write(far)
    caller.members[1].disconnect(), near.disconnect()
    caller.expect("disconnected"), acceptor.expect("disconnected")


def test_joining_keeps_to_the_listeners_limit(client, server):
    caller, _ = connect_group(client, server.listen(max_qps=1), 1)
    member = client.resolve(server.host.ip).create_qp().connect("x", join=caller.id)
    assert "as many QPs" in member.expect("failed", reason="rejected")["message"]
    assert caller.info.state == "ready"


def test_a_group_ends_as_one(client, listener):
    caller, acceptor = connect_group(client, listener, 3)
    caller.finish(data=b"bye")
    assert acceptor.get_control() == b"bye"
    acceptor.finish()

    for group in (caller, acceptor):
        group.expect("disconnected")
        assert {member.qp.state for member in group.members} == {"ERR"}
        assert (group.puppet.totals()["disconnected"], group.puppet.totals()["qp_lost"]) == (1, 0)


def test_a_group_waits_for_its_listener(client, server):
    caller = client.resolve(server.host.ip, qps=3).create_qps().connect("late", wait=True)
    dial(client, server.listen(max_qps=0), 1).expect("failed")
    server.listen("late", max_qps=3).request().create_qps().accept()
    caller.ready()


def test_a_close_in_mid_move_reports_the_release(ends, client, listener):
    caller = dial(client, listener, 2)
    acceptor = listener.request().create_qps()
    with trapped(listener.host, "RTR"):
        acceptor.accept()
        ends.mover(listener.host).expect_line("trapped")
        assert acceptor.close()
        caller.expect("failed")
    acceptor.expect("released")
