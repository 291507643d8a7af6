# SPDX-License-Identifier: BSD-2-Clause
"""Debian's librdmacm programs over the preload, on hosts without the kernel's manager."""

import re

import pytest

from lab import wait_until
from support import Puppet

SETTINGS = {"peers.timeout": "3s"}
FIO = "fio --thread --name=x --ioengine=rdma --port=8998 --bs=4k --size=256k"
RESULT_ROW = r"^ *\d+ +20 +[\d.]+ "

# name: port, the server's arguments, the client's, and what the client prints on success
PROGRAMS = {
    "rping": (7174, "rping -s -V -C 3", "rping -c -V -v -C 3 -a {ip}", "rdma-ping-2: "),
    "rping_own_qp": (7174, "rping -s -q -V -C 3", "rping -c -q -V -v -C 3 -a {ip}", "ping-2: "),
    "rping_ipv6": (7174, "rping -s -a :: -V -C 3", "rping -c -V -v -C 3 -a {ip6}", "ping-2: "),
    "ucmatose": (7471, "ucmatose -c 4 -m", "ucmatose -c 4 -m -t 32 -a 15 -s {ip}", "status 0"),
    "rping_loopback": (7174, "rping -s -a 127.0.1.1 -C 3", "rping -c -v -C 3 -a {ip}", "ping-2: "),
    "ucmatose_ib": (7471, "ucmatose -P ib", "ucmatose -P ib -s {ip}", "status 0"),
    "udaddy": (7174, "udaddy -c 2", "udaddy -c 2 -s {ip}", "status 0"),
    "ib_send_lat_ud": (
        18515,
        "ib_send_lat -R -c UD -F -n 20 -s 512",
        "ib_send_lat -R -c UD -F -n 20 -s 512 {ip}",
        RESULT_ROW,
    ),
    "rdma_server": (7471, "rdma_server", "rdma_client -s {ip}", "rdma_client: end 0"),
    "fio": (
        8998,
        f"{FIO} --rw=read --iodepth=16",
        f"{FIO} --rw=write --verb=write --hostname={{ip}}",
        r"(?s)err= 0.*issued rwts: total=0,64,",
    ),
    **{
        name: (
            18515,
            f"{name} -R -F -n 20 -s 4096",
            f"{name} -R -F -n 20 -s 4096 {{ip}}",
            RESULT_ROW,
        )
        for name in ("ib_write_bw", "ib_read_bw", "ib_send_lat")
    },
}


@pytest.fixture(scope="module", autouse=True)
def daemons(a, b):
    for host in (a, b):
        host.write("/run/modprobe.d/qplink.conf", "blacklist rdma_ucm\n")
    with a.changed("rmmod rdma_ucm", "modprobe rdma_ucm"), a.daemon(SETTINGS) as first:
        with b.changed("rmmod rdma_ucm", "modprobe rdma_ucm"), b.daemon(SETTINGS) as second:
            yield first, second
            assert not a.exists("/sys/module/rdma_ucm") and not b.exists("/sys/module/rdma_ucm")


def serve(host, command, port):
    server = host.start(f"qplink run {command}", user="bob")
    wait_until(
        lambda: not server.running or str(port) in host.run("qplink list").stdout,
        what=f"a listener on {port}",
    )
    return server


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_finishes(a, b, name):
    port, server_command, client_command, success = PROGRAMS[name]
    server = serve(b, server_command, port)

    client = a.run("qplink run " + client_command.format(ip=b.ip, ip6=b.ip6), user="alice")

    assert re.search(success, client.stdout, re.MULTILINE)
    assert server.wait() == 0
    assert "qplink:" not in client.stderr + server.stderr


def test_cmtime_connects_and_disconnects(a, b):
    server = serve(b, "cmtime", 7471)

    client = a.run(f"qplink run cmtime -c 100 -s {b.ip}", user="alice")

    assert re.search(r"^connect *: +[\d.]+", client.stdout, re.MULTILINE)
    assert not re.search("error|fail|event:", client.stdout + client.stderr + server.stderr)


def test_rping_outlives_the_daemons_and_hears_of_a_dead_host(a, b, daemons):
    serve(b, "rping -s -V", 7174)
    client = a.start(f"qplink run rping -c -V -v -S 30 -a {b.ip}", user="alice")

    def goes_on():
        client.skip_output()
        seen = int(client.expect_line(r"rdma-ping-(\d+)")[1])
        client.expect_line(f"rdma-ping-{seen + 300}:")

    goes_on()
    for daemon in daemons:
        daemon.kill()
    goes_on()
    for daemon in daemons:
        daemon.start()
    for host in (a, b):
        wait_until(lambda h=host: "ready" in h.run("qplink list").stdout, what="the connection")
    goes_on()
    assert "DISCONNECT" not in client.stderr

    with b.frozen():
        client.expect_line("client DISCONNECT EVENT")
    assert "silent" in client.stderr


def test_rping_reaches_a_native_service(a, b):
    server = b.start("qplink serve 7174 --json", user="bob")
    server.expect("listening")

    a.start(f"qplink run rping -c -C 1 -a {b.ip}", user="alice")

    server.expect("connected", rd_in=1, rd_out=1)


def test_a_native_caller_reaches_rping_with_up_to_255_bytes(a, b):
    serve(b, "rping -s", 7174)
    puppet = Puppet(a)

    def dial(size):
        return puppet.resolve(b.ip).create_qp().connect("7174", data=b"x" * size)

    assert "at most 255 bytes" in dial(256).expect("failed")["message"]
    dial(255).ready()


def test_a_missing_daemon_is_named(a):
    client = a.run(
        "qplink run rping -c -a 192.0.2.2", env={"QPLINK_SOCKET": "/tmp/absent"}, status=None
    )

    assert client.status != 0
    assert re.search("^qplink: .*/tmp/absent", client.stderr, re.MULTILINE)


def test_rping_hears_that_its_device_is_removed(b):
    server = serve(b, f"rping -s -a {b.ip}", 7174)

    with b.without_device():
        server.expect_line("detected device removal")


def test_rping_hears_of_a_bonds_failover(b):
    build = """
        modprobe bonding max_bonds=0; modprobe dummy numdummies=0
        ip link add bond9 type bond mode active-backup
        for link in one two; do ip link add $link type dummy; ip link set $link master bond9; done
        ip address add 203.0.113.2/24 dev bond9; ip link set bond9 up
        rdma link add rxe9 type rxe netdev bond9
    """
    b.sh(build)
    b.defer(lambda: b.sh("rdma link delete rxe9; for l in bond9 one two; do ip link del $l; done"))
    wait_until(lambda: "203.0.113.2" in b.run("qplink devices --json").stdout, what="the GID")
    server = serve(b, "rping -s -a 203.0.113.2", 7174)

    b.run("ip link set bond9 type bond active_slave two")

    server.expect_line("RDMA_CM_EVENT_ADDR_CHANGE")
    server.kill()
