# SPDX-License-Identifier: BSD-2-Clause
"""Control messages, and the close in order."""

import errno

import pytest

from support import Failure, connect, wait_for_status

QUEUE, SIZE = 32, 256


def error_of(action, *args, **options):
    with pytest.raises(Failure) as caught:
        action(*args, **options)
    return caught.value.errno


def test_messages_arrive_in_order_both_ways(client, listener):
    ends = connect(client, listener)
    texts = [b"first", b"", bytes(range(SIZE))]

    for sender, receiver in (ends, reversed(ends)):
        for text in texts:
            sender.send_control(text)
        receiver.expect("control")
        assert error_of(receiver.get_control, room=4) == errno.EMSGSIZE
        assert [receiver.get_control() for _ in texts] == texts
        assert error_of(receiver.get_control, timeout_ms=0) == errno.EAGAIN
    assert error_of(ends[0].send_control, bytes(SIZE + 1)) == errno.EMSGSIZE


def test_a_full_queue_pushes_back(client, listener):
    caller, acceptor = connect(client, listener)
    for number in range(QUEUE):
        caller.send_control(bytes([number]))
    assert error_of(caller.send_control, b"more") == errno.EAGAIN

    assert acceptor.get_control() == b"\0"

    caller.expect("control_room")
    caller.send_control(bytes([QUEUE]))
    assert b"".join(acceptor.get_control() for _ in range(QUEUE)) == bytes(range(1, QUEUE + 1))


def test_a_message_needs_a_ready_connection(client, listener):
    caller = client.dial(listener)
    with pytest.raises(Failure, match="in the middle of its handshake"):
        caller.send_control(b"early")


@pytest.mark.soft_roce
def test_the_qp_works_until_both_have_finished(client, listener):
    caller, acceptor = connect(client, listener)

    caller.finish(data=b"last words")

    acceptor.expect("peer_finished")
    assert acceptor.get_control() == b"last words"
    assert error_of(acceptor.get_control) == errno.ENODATA
    assert error_of(caller.send_control, b"more") == errno.EINVAL
    acceptor.check_read(caller)
    acceptor.send_control(b"still here").finish(blocking=True)
    assert caller.expect("disconnected")["reason"] in ("closed", "peer_closed")
    caller.expect("flushed"), acceptor.expect("flushed")
    assert caller.get_control() == b"still here"


def test_a_finish_ends_at_its_deadline(client, listener):
    caller, acceptor = connect(client, listener)
    with pytest.raises(Failure, match="timed_out.*not both finished"):
        caller.finish(timeout_ms=200, blocking=True)
    caller.expect("flushed"), acceptor.expect("disconnected")
    wait_for_status(client, connections=0)
