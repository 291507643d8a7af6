# SPDX-License-Identifier: BSD-2-Clause
"""Control messages when daemons, packets or the QP fail."""

import pytest

from lab import ROCE, wait_until
from support import Puppet, connect


def start(a, b, transport, settings=None):
    daemons = a.daemon(settings), b.daemon(settings)
    return daemons, connect(Puppet(a, transport=transport), Puppet(b).listen())


@pytest.mark.soft_roce
def test_messages_outlive_both_daemons_and_the_qp(a, b, transport):
    daemons, (caller, acceptor) = start(a, b, transport)
    acceptor.target["rkey"] += 1
    assert caller.rdma("write", acceptor) != "success"

    for number, daemon in enumerate(daemons):
        caller.send_control(b"before %d" % number)
        daemon.kill()
        caller.send_control(b"during %d" % number)
        daemon.start()

    texts = [acceptor.get_control() for _ in range(4)]
    assert texts == [b"before 0", b"during 0", b"before 1", b"during 1"]
    caller.finish()
    acceptor.finish(blocking=True)


def test_messages_pass_while_the_fabric_does_not(a, b, transport):
    _, (caller, acceptor) = start(a, b, transport)
    with b.drop(ROCE):
        caller.send_control(b"I am draining")
        assert acceptor.get_control() == b"I am draining"


def test_the_sender_learns_what_may_not_have_arrived(a, b, transport):
    (_, far), (caller, acceptor) = start(a, b, transport)
    caller.send_control(b"one")
    wait_until(lambda: not caller.info.control_unconfirmed, "the receipt")
    far.kill()
    caller.send_control(b"two").send_control(b"three")
    acceptor.puppet.kill()

    far.start()

    caller.expect("disconnected")
    assert caller.info.control_unconfirmed == 2


def test_messages_past_the_rate_are_late_but_not_lost(a, b):
    _, (caller, acceptor) = start(a, b, "tcp", {"limits.control_rate": 16})
    for number in range(20):
        caller.send_control(bytes([number]))
    assert b"".join(acceptor.get_control() for _ in range(20)) == bytes(range(20))
