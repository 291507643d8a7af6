# SPDX-License-Identifier: BSD-2-Clause
"""Control messages when daemons, packets or the QP fail."""

import signal

import pytest

from lab import ROCE, wait_until
from support import Puppet, connect, status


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
    (near, _), (caller, acceptor) = start(a, b, "tcp", {"limits.control_rate": 16})
    with near.paused():
        for number in range(20):
            caller.send_control(bytes([number]))
    assert b"".join(acceptor.get_control() for _ in range(20)) == bytes(range(20))
    assert status(a)["controls_dropped"]


def fill_queues(callers):
    """Gives each connection as many of the largest messages as it takes, and returns them."""
    messages = [bytes([number]) * 256 for number in range(32)]
    for caller in callers:
        for message in messages:
            caller.send_control(message)
    return messages


@pytest.mark.parametrize("stopped", ["daemon", "application"])
def test_no_daemon_queues_messages_for_an_end_that_does_not_read(a, b, stopped):
    """The messages are far within limits.output, and far past limits.user_output."""
    a.write("/proc/sys/net/ipv4/tcp_wmem", "4096 16384 16384")
    settings = {"limits.output": "1GiB", "limits.user_output": "128KiB", "peers.timeout": "1h"}
    _, far = a.daemon(settings), b.daemon(settings)
    client, listener = Puppet(a, transport="tcp"), Puppet(b, "bob").listen()
    callers, acceptors = zip(*(connect(client, listener) for _ in range(48)))
    process, dropper = (far, a) if stopped == "daemon" else (listener.puppet.process, b)

    process.signal(signal.SIGSTOP)
    messages = fill_queues(callers)
    wait_until(lambda: status(dropper)["controls_dropped"] >= 48 * 32, "a round of drops")
    process.signal(signal.SIGCONT)

    for acceptor in acceptors:
        assert [acceptor.get_control() for _ in messages] == messages
    assert "quota" not in far.stderr
