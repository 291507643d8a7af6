# SPDX-License-Identifier: BSD-2-Clause
"""Verbs calls that block in the daemon hold up only what depends on them."""

import errno
from contextlib import ExitStack

from lab import wait_until
from model.adapter import gid_of
from support import Puppet, connect, rows

DEAD = [f"192.0.2.{number}" for number in range(100, 112)]
HALF_THE_WORKERS = 8


def test_unreachable_destinations_do_not_keep_a_new_peer_waiting(a, b):
    for host in (a, b):
        host.daemon({"daemon.workers": 2 * HALF_THE_WORKERS})
    client, listener = Puppet(a), Puppet(b).listen()
    client.transport = "ud"

    def intercept_each(stack, error):
        calls = (a.intercept("create_ah", error, dgid=gid_of(ip)) for ip in DEAD)
        return [stack.enter_context(each) for each in calls]

    with ExitStack() as holding:
        with ExitStack() as failing:
            failed, held = intercept_each(failing, errno.ETIMEDOUT), intercept_each(holding, None)
            for ip in DEAD:
                client.resolve(f"gid/::ffff:{ip}/17").create_qp().connect("any", timeout_ms=60000)
            wait_until(lambda: all(failed), "a failure for each destination")
        wait_until(lambda: sum(map(len, held)) >= HALF_THE_WORKERS, "the retries to block")

        connect(client, listener)[0].ping()


def test_a_port_is_read_off_the_loop_and_only_for_its_own_interface(a, b):
    for host in (a, b):
        host.daemon()
    client, listener = Puppet(a), Puppet(b).listen()

    with ExitStack() as changes:
        with a.intercept("query_port") as held:
            changes.enter_context(a.changed("ip link add v0 type veth", "ip link delete v0"))
            changes.enter_context(a.address("192.0.2.11/24"))
            client.expect("device_changed")
            connect(client, listener)[0].ping()
            assert not held

            changes.enter_context(a.mtu(9000))
            wait_until(lambda: held, "the port to be read")
            connect(client, listener)[0].ping()
            assert len(held) == 1
        wait_until(lambda: rows(client, "devices")[0]["mtu"] == 4096, "the new MTU")


def test_a_lower_mtu_counts_before_the_port_has_been_read(a, b):
    for host in (a, b):
        host.daemon()
    client, listener = Puppet(a), Puppet(b).listen()

    with b.mtu(9000), a.mtu(9000):
        wait_until(lambda: connect(client, listener)[0].qp.mtu == 4096, "the higher MTU")
        with a.intercept("query_port"), a.mtu(2100):
            assert connect(client, listener)[0].qp.mtu == 1024


def test_a_port_that_could_not_be_read_is_read_again(a):
    with a.intercept("query_port", errno.EIO):
        a.daemon()
    client = Puppet(a)
    wait_until(lambda: rows(client, "devices")[0]["state"] == "active", "the port")
