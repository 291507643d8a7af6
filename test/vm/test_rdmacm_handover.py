# SPDX-License-Identifier: BSD-2-Clause
"""What the preload leaves to the real librdmacm."""

import pytest

from lab import wait_until
from support.status import connections_made
from support.transcript import read

PROGRAMS = {
    "rsockets": ("rstream -C 4 -I 2 -S 1024", "rstream -C 4 -I 2 -S 1024 -s {ip}", "custom"),
    "multicast": (
        "mckey -m 239.1.1.1 -b {ip} -C 2",
        "mckey -s -m 239.1.1.1 -b {own} -C 2",
        "status 0",
    ),
}


@pytest.mark.parametrize("what", PROGRAMS)
def test_the_kernels_manager_carries_it_and_that_is_said_once(a, b, what):
    a.daemon(keep=True), b.daemon(keep=True)
    serve, call, success = (text.format(ip=b.ip, own=a.ip) for text in PROGRAMS[what])
    server = b.start(f"qplink run {serve}")
    wait_until(lambda: "cm-idn" in b.run("rdma resource show cm_id").stdout, "the kernel's id")

    client = a.run(f"qplink run {call}")

    assert success in client.stdout and server.wait() == 0
    for process in (client, server):
        assert process.stderr.count(f"qplink: leaving {what} to librdmacm") == 1
    assert connections_made(a) == 0


def test_a_membership_begins_and_ends_as_with_the_kernels_manager(a):
    a.daemon(keep=True)
    with a.changed("ip route add 239.0.0.0/8 dev eth0", "ip route del 239.0.0.0/8"):
        theirs, ours = (
            read("own", a.run(f"{prefix} cm-transcript multicast 239.1.1.1"))
            for prefix in ("", "qplink run")
        )

    assert ours == theirs
    assert (ours["own.multicast.source"], ours["own.multicast.event_stays"]) == (a.ip, "0")
