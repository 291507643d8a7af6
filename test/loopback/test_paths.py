# SPDX-License-Identifier: BSD-2-Clause
"""The MTU and the GID follow the links and addresses as they are at each connect."""

import pytest

from lab import wait_until
from support import connect, rows

pytestmark = pytest.mark.soft_roce


def gid_index(host, ip):
    """Where the kernel has put an IPv4 address, or None."""
    tail = "ffff:{:02x}{:02x}:{:02x}{:02x}\n".format(*map(int, ip.split(".")))
    for index in range(8):
        if host.read(f"/sys/class/infiniband/rxe0/ports/1/gids/{index}").endswith(tail):
            return index
    return None


def test_the_mtu_is_the_smaller_of_the_two_links(client, server, a, b):
    def check(mtu, calling, called):
        caller, acceptor = connect(calling, called.listen(), memory=65536)
        assert caller.qp.mtu == acceptor.qp.mtu == mtu
        caller.check_write(acceptor)
        acceptor.check_write(caller)

    def await_jumbo(puppet):
        """A higher MTU counts once the daemon has read the port, and a lower one at once."""
        wait_until(lambda: rows(puppet, "devices")[0]["mtu"] == 4096, "the new MTU")

    with a.mtu(9000):
        await_jumbo(client)
        check(1024, client, server)
        check(1024, server, client)
        with b.mtu(9000):
            await_jumbo(server)
            check(4096, client, server)
    check(1024, client, server)


@pytest.mark.guests_only("reads the kernel's GID table")
def test_the_gid_is_found_by_value_after_addresses_change(client, listener, a, b):
    def check(source, destination):
        indices = [
            wait_until(lambda: gid_index(host, ip), f"the GID of {ip}")
            for host, ip in ((a, source), (b, destination))
        ]
        caller, acceptor = connect(client, listener, address=destination)
        ours, theirs = caller.qp, acceptor.qp
        assert (theirs.dgid, ours.dgid) == (f"::ffff:{source}", f"::ffff:{destination}")
        assert [ours.sgid_index, theirs.sgid_index] == indices
        caller.check_read(acceptor)
        caller.close()
        acceptor.expect("disconnected")
        return indices[0]

    source, destination = "198.51.100.1", "198.51.100.2"
    with b.address(f"{destination}/24"):
        with a.address(f"{source}/24"):
            first = check(source, destination)
        wait_until(lambda: not gid_index(a, source), "the GID to go")
        # Another address takes its slot, so the same source comes back at a new index.
        with a.address("203.0.113.1/24"), a.address(f"{source}/24"):
            assert check(source, destination) != first
            check(a.ip, b.ip)
