# SPDX-License-Identifier: BSD-2-Clause
"""The cm transport, against programs and kernel services that know nothing of qplink."""

import struct

import pytest

from lab import wait_until
from support import Failure, Puppet, connect, fails, rows, status, wait_for_status
from support.rails import listed
from support.transcript import converse

NVME_TARGET = """
modprobe nvmet-rdma
mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
cd /sys/kernel/config/nvmet
mkdir subsystems/test ports/1
echo rdma >ports/1/addr_trtype; echo ipv4 >ports/1/addr_adrfam
echo {ip} >ports/1/addr_traddr; echo 4420 >ports/1/addr_trsvcid
ln -s $PWD/subsystems/test ports/1/subsystems/
"""
NO_NVME_TARGET = (
    "cd /sys/kernel/config/nvmet; rm ports/1/subsystems/test; rmdir ports/1 subsystems/test"
)
NVME_INVALID_FORMAT = 2


@pytest.fixture
def daemon(a):
    return a.daemon({"network.fallback": "cm"}, keep=True)


def await_kernel_listener(host):
    wait_until(lambda: "LISTEN" in host.run("rdma resource show cm_id").stdout, "a listening id")


def kernel_rping(host):
    server = host.start("rping -s -V -C 3")
    await_kernel_listener(host)
    return server


def test_rping_without_a_daemon_works_in_both_roles(daemon, a, b):
    watch = a.start("qplink watch --json")
    watch.expect("watching")
    server = kernel_rping(b)
    client = a.run(f"qplink run --transport cm rping -c -V -v -C 3 -a {b.ip}")
    assert "rdma-ping-2" in client.stdout and server.wait() == 0
    watch.expect("connected", transport="cm")

    server = a.start("qplink run --transport cm rping -s -V -C 3")
    watch.expect("listening")
    assert "rdma-ping-2" in b.run(f"rping -c -V -v -C 3 -a {a.ip}").stdout
    assert server.wait() == 0
    watch.expect("connected", transport="cm")


def test_the_kernels_nvme_target_accepts_and_rejects(daemon, a, b):
    b.sh(NVME_TARGET.format(ip=b.ip))
    b.defer(lambda: b.sh(NO_NVME_TARGET))
    app = Puppet(a, transport="cm")

    def call(record_format):
        admin_queue = struct.pack("<4H24x", record_format, 0, 32, 31)
        return app.resolve(b.ip).create_qp().connect("4420", data=admin_queue, rd_in=4, rd_out=4)

    good = call(0).ready()
    assert struct.unpack_from("<2H", good.info.data) == (0, 32)
    assert (good.qp.max_dest_rd_atomic, good.qp.max_rd_atomic) == (4, 0)
    assert [row["transport"] for row in listed(app)] == ["cm"]
    bad = call(1)
    fails(bad, "rejected")
    assert struct.unpack_from("<2H", bad.info.data) == (0, NVME_INVALID_FORMAT)
    fails(app.resolve(b.ip).create_qp().connect("4421"), "no_service", "no listener on that port")
    with pytest.raises(Failure, match="cm carries at most 56"):
        app.resolve(b.ip).create_qp().connect("4420", data=bytes(57))
    fails(app.resolve(b.ip).create_qp().connect("4420", mtu=512), "no_path", "path's MTU, 1024")


def test_the_clamp_and_the_retry_counts_hold_in_both_roles(daemon, a, b):
    """The transcript has a listener that serves 3 of 16, and one that wants 16 of 2."""
    ours, mixed = "qplink run --transport cm", {"MIXED_MANAGERS": 1}
    calling, accepting = converse(a, b, ours, "", env=mixed), converse(b, a, "", ours, env=mixed)

    assert calling["caller.shallow_listener.rd_out"] == "2"
    assert accepting["listener.greedy_listener.rd_out"] == "2"
    assert (calling["listener.accept.rnr_retry"], calling["caller.accept.rnr_retry"]) == ("3", "7")
    assert (accepting["caller.accept.rnr_retry"], accepting["listener.accept.rnr_retry"]) == (
        "6",
        "7",
    )
    assert (
        accepting["caller.reject.data"] == calling["caller.reject.data"] == "REJECTED 148 'go away'"
    )


def test_one_listener_serves_both_kinds_and_one_client_reaches_both(daemon, a, b):
    client, server = Puppet(a), Puppet(a, "bob")
    listener = server.listen("7174", cm=True)
    b.start(f"rping -c -C 1 -a {a.ip}")
    foreign = listener.request()
    near, native = connect(client, listener)
    foreign.create_qp(receives=0).accept(rd_out=16).ready()

    assert (native.info.transport, foreign.info.transport) == ("tcp", "cm")
    assert (foreign.info.peer, foreign.qp.max_rd_atomic) == (b.ip, 1)
    near.ping()
    kernel_rping(b)
    assert client.resolve(b.ip).create_qp().connect("7174").ready().info.transport == "cm"
    fails(client.resolve(b.ip).create_qp().connect("named"), "no_peer_daemon")


def test_a_connect_that_waits_does_not_fall_back(daemon, a, b):
    kernel_rping(b)
    caller = Puppet(a).resolve(b.ip).create_qp().connect("7174", wait=True, timeout_ms=60000)

    b.daemon(), Puppet(b).serve("7174")

    assert caller.ready().info.transport == "tcp"


def test_a_listener_on_an_address_returns_with_its_device(a, b):
    a.stop_kept_daemons()
    daemon = a.daemon()
    listener = Puppet(a).listen("7174", cm=True, address=a.ip)

    with a.without_device():
        daemon.expect_line("takes no callers over cm")

    await_kernel_listener(a)
    b.start(f"rping -c -C 1 -a {a.ip}")
    assert listener.request().info.transport == "cm"


def test_a_key_and_the_allowed_subnets_hold_for_cm(a, b):
    a.stop_kept_daemons()
    a.run("qplink keygen /tmp/key", user="qplink")
    daemon = a.daemon({"network.fallback": "cm", "security.key_file": "/tmp/key"})
    app = Puppet(a)
    fails(app.resolve(b.ip).create_qp().connect("7174"), "denied", "cluster key", "allow_cm")
    with pytest.raises(Failure, match="denied.*security.allow_cm"):
        app.listen("7174", cm=True)

    daemon.restart({"security.allow_cm": "yes", "security.allow": f"{a.ip}/32"})
    app.listen("7174", cm=True)
    assert "REJECTED" in b.run(f"rping -c -C 1 -a {a.ip}", status=None).stderr
    assert "security.allow does not admit" in str(rows(a, "failures"))
    assert not app.totals()["request"]
    called = app.resolve(b.ip, transport="cm").create_qp().connect("7174")
    fails(called, "denied", "security.allow")


def test_a_restart_ends_connections_and_keeps_listeners_and_a_device_can_go(a, b):
    a.stop_kept_daemons()
    daemon, _ = a.daemon(), b.daemon()
    listener = Puppet(a).listen("7174", cm=True)
    client = Puppet(b, transport="cm")
    caller, acceptor = connect(client, listener, {"rd_out": 16}, {"rd_in": 3})
    assert caller.qp.max_rd_atomic == 2
    caller.check_read(acceptor), acceptor.check_write(caller)

    daemon.restart()

    caller.expect("disconnected", reason="peer_closed")
    acceptor.expect("disconnected", reason="daemon_restarted")
    wait_for_status(a, listeners=1)
    connect(client, listener)[0].ping()
    listener.puppet.close()
    with a.without_device():
        assert status(a)["connections"] == 0
