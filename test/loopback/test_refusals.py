# SPDX-License-Identifier: BSD-2-Clause
"""What fails before any handshake, whatever the transport and whoever moves the QP."""

import struct

import pytest

from support import Failure, Puppet, connect, wait_until_empty


def refused(reason, *words):
    return pytest.raises(Failure, match=f"^{reason}: " + "".join(f"(?=.*{w})" for w in words))


def test_no_local_daemon(a):
    with refused("no_daemon", "/run/qplink/qplinkd.sock", "start"):
        Puppet(a)


def test_unknown_host(a):
    a.daemon(keep=True)
    a.write("/etc/nsswitch.conf", "hosts: files\n")
    puppet = Puppet(a)
    with refused("unknown_host", "nowhere.invalid"):
        puppet.resolve("nowhere.invalid")
    wait_until_empty(puppet)


def test_service_taken(a):
    a.daemon(keep=True)
    first, second = Puppet(a, "alice"), Puppet(a, "bob")
    listener = first.listen("store")
    with refused("service_taken", "store"):
        second.listen("store")
    connect(second, listener)
    listener.close()
    wait_until_empty(first, connections=2)
    second.listen("store")


def test_a_caller_of_another_version_is_told_ours(a, b):
    daemon = a.daemon(keep=True)
    caller = b.start(f"busybox nc {a.ip} 7620", user="bob")
    caller.write(struct.pack("!HB4sBB", 9, 1, b"QPLK", 7, 9))
    caller.wait()
    assert caller.output()[2:9] == b"\x01QPLK\x01\x01"
    daemon.expect_line(f"refusing {b.ip}(?=.*7 to 9)(?=.*1 to 1)")


@pytest.mark.soft_roce
def test_no_device_on_either_host(a, b):
    with b.without_device(), b.scope():
        a.daemon(keep=True)
        b.daemon()
        equipped, bare = Puppet(a), Puppet(b, "bob")
        listener = bare.listen()
        for transport in ("tcp", "ud"):
            with refused("no_device", "RDMA"):
                bare.resolve(a.ip, transport=transport)
            equipped.transport = transport
            message = equipped.dial(listener).expect("failed", reason="no_path")["message"]
            assert b.ip in message and "RDMA" in message
        wait_until_empty(equipped)
        wait_until_empty(bare, listeners=1)
