# SPDX-License-Identifier: BSD-2-Clause
"""The doctor names the fault that was staged, with only qplinkd on the other host."""

import signal

import pytest

from lab import ROCE, TCP, together, wait_until
from support import fabric_address, rows

LOCAL = ["daemon", "device", "access", "memlock", "port", "gid"]
REMOTE = ["peer", "version", "key", "data_path", "mtu"]

# Answers any greeting with one that offers only version 9.
FROM_THE_FUTURE = r"""
import socket
server = socket.create_server(("", 7700))
print("ready", flush=True)
channel = server.accept()[0]
channel.recv(512)
channel.sendall(b"\0\x09\x01QPLK\x09\x09")
channel.recv(1)
"""


def doctor(host, *operands, status, wrapper=(), **options):
    command = [*wrapper, "qplink", "doctor", *operands, "--json"]
    return host.run(command, user="alice", status=status, **options).events


def healthy(host, *operands):
    checks = doctor(host, *operands, status=0)
    assert {row["result"] for row in checks} == {"ok"}
    return {row["check"]: row for row in checks}


def diagnosis(host, *operands, **options):
    """The check that failed, and all that was said of it."""
    *passed, failed = doctor(host, *operands, status=1, **options)
    assert all(row["result"] != "failed" for row in passed) and failed["result"] == "failed"
    return failed["check"], "{reason}: {message} -> {remedy}".format(**failed)


def check(found, name, *words):
    __tracebackhide__ = True
    assert found[0] == name and all(word in found[1] for word in words), found


@pytest.fixture
def daemons(a, b):
    together(lambda: a.daemon(keep=True), lambda: b.daemon(keep=True))


@pytest.mark.soft_roce
def test_a_sound_pair_passes_and_leaves_no_failure(daemons, a, b):
    assert list(healthy(a)) == [*LOCAL, "service_qp"]
    checks = healthy(a, b.name)
    assert list(checks) == [*LOCAL, "route", "service_qp", *REMOTE]
    assert checks["mtu"]["mtu"] == 1024
    for address in (fabric_address(b), b.ip6, a.ip):
        assert "mtu" in healthy(a, address)
    assert rows(a, "failures") == rows(b, "failures") == []


def test_no_daemon_here(a):
    found = diagnosis(a, env={"QPLINK_SOCKET": "/tmp/absent.sock"})
    check(found, "daemon", "no_daemon", "absent.sock", "systemctl start")


@pytest.mark.guests_only("needs a limit on locked memory")
def test_little_locked_memory(daemons, a):
    found = diagnosis(a, wrapper=["prlimit", "--memlock=65536"])
    check(found, "memlock", "this user may lock 64 KiB", "limits.conf")


@pytest.mark.guests_only("needs several users")
def test_no_access_to_the_device(daemons, a):
    with a.changed("chmod -R o-w /dev/infiniband", "chmod -R o+w /dev/infiniband"):
        check(diagnosis(a), "access", "cannot open rxe0", "/dev/infiniband")


def test_no_route(daemons, a):
    with a.changed("ip route add unreachable 203.0.113.9", "ip route delete 203.0.113.9"):
        check(diagnosis(a, "203.0.113.9"), "route", "no route to 203.0.113.9", "add a route")


def test_no_daemon_there(daemons, a, b):
    check(diagnosis(a, f"{b.ip}:7699"), "peer", "no_peer_daemon", "start qplinkd there")


def test_another_version(daemons, a, b):
    b.start(["/usr/bin/python3", "-IS", "-c", FROM_THE_FUTURE], build=None).expect_line("ready")
    check(diagnosis(a, f"{b.ip}:7700"), "version", "the peer's 9 to 9", "upgrade")


@pytest.mark.soft_roce
def test_blocked_roce_with_working_tcp_in_either_direction(daemons, a, b):
    with b.drop(ROCE):
        there, back = together(lambda: diagnosis(a, b.ip), lambda: diagnosis(b, a.ip))
    check(there, "data_path", "lost on the way there ->", "4791")
    check(back, "data_path", "lost on the way back", "4791")


@pytest.mark.guests_only("needs a real link")
def test_a_link_that_passes_only_small_packets(daemons, a, b):
    with a.mtu(9000), b.mtu(9000):
        for host in (a, b):
            wait_until(lambda: rows(host, "devices")[0]["mtu"] == 4096, "the new MTU")
        assert healthy(a, b.ip)["mtu"]["mtu"] == 4096
        with b.drop(f"{ROCE} meta length gt 3000"):
            there, back = together(lambda: diagnosis(a, b.ip), lambda: diagnosis(b, a.ip))
    check(there, "mtu", "of 4096", "more than 2048 bytes are lost on the way there", "= 2048")
    check(back, "mtu", "more than 2048 bytes are lost on the way back")


def test_blocked_tcp_is_told_to_people_too(daemons, a, b):
    with b.drop(TCP):
        text = a.run(f"qplink doctor {b.ip}", env={"COLUMNS": 80}, status=1).stdout
    assert max(map(len, text.splitlines())) <= 80
    words = " ".join(text.split())
    assert f"FAILED peer {b.ip}:7620 gave no answer" in words and "drops this TCP port" in words


def test_no_such_device(b):
    b.daemon({"network.device": "mlx5_9"})
    check(diagnosis(b), "device", "no RDMA device called mlx5_9", "network.device")


def test_no_gid_in_the_subnet(a):
    a.daemon({"network.subnet": "198.51.100.0/24"})
    check(diagnosis(a), "gid", "has a GID in network.subnet")


@pytest.mark.guests_only("needs a limit on locked memory")
def test_a_daemon_that_cannot_lock_memory(daemons, a, b):
    # Two paths that worked with the last daemon must not pass for a link to the next.
    for address in (b.ip, b.ip6):
        healthy(a, address)
    b.stop_kept_daemons()
    b.start("prlimit --memlock=65536 qplinkd", user="qplink").expect_line(r"\bready\b")
    check(diagnosis(b), "memlock", "qplinkd has no service QP", "LimitMEMLOCK")
    check(diagnosis(a, b.ip), "peer_port", "no RDMA port that faces this one")


@pytest.mark.guests_only("needs a real link")
def test_a_port_that_is_down(a):
    a.stop_kept_daemons()
    with a.second_device("198.51.100.1/24") as device:
        a.run("ip link set lab1 down")
        a.daemon({"network.device": device})
        check(diagnosis(a), "port", "rxe1 port 1 is not active", "check its link")


def keyed(host, digits):
    content = f"qplink-keys 1\nkey {digits * 8} {digits * 64}\n"
    return {"security.key_file": host.write("/tmp/key", content, mode=0o600, user="qplink")}


def test_the_same_key_another_key_and_none(a, b):
    ours, _ = together(lambda: a.daemon(keyed(a, "1")), lambda: b.daemon(keyed(b, "1")))
    with a.mtu(9000), b.mtu(9000):
        for host in (a, b):
            wait_until(lambda: rows(host, "devices")[0]["mtu"] == 4096, "the new MTU")
        checks = healthy(a, b.ip)
    assert "same cluster key" in checks["key"]["message"] and checks["mtu"]["mtu"] == 4096

    ours.restart(keyed(a, "2"))
    check(diagnosis(a, b.ip), "key", "auth_failed", "keys differ", "same key file")
    ours.stop()
    a.daemon()
    check(diagnosis(a, b.ip), "key", "has no cluster key", "security.key_file")


def test_a_host_that_is_not_allowed(a, b):
    together(lambda: a.daemon(), lambda: b.daemon({"security.allow": "198.51.100.0/24"}))
    check(diagnosis(a, b.ip), "allow", "denied", "security.allow on")
    assert diagnosis(a, fabric_address(b))[0] == "allow"


def test_one_signal_stops_it_whatever_hosts_are_left(a, b):
    a.daemon()
    with b.drop():
        process = a.start(f"qplink doctor {b.ip} {a.ip} --json")
        process.expect("check", check="gid")
        process.signal(signal.SIGINT)
        assert process.wait() == 1

    assert a.ip not in {event.get("host") for event in process.events}
