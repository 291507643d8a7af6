# SPDX-License-Identifier: BSD-2-Clause
"""Hosts with more than one network."""

from lab import TCP, wait_until
from support import Puppet, connect, rows
from support.lanes import Lanes


def test_the_control_address_need_not_be_on_the_fabric(pair, a, b):
    def management(host, other):
        ours, theirs = (f"203.0.113.{h.machine.number}" for h in (host, other))
        return host.changed(
            f"sh -ec 'ip address add {ours} dev lo; ip route add {theirs} dev eth0 src {ours}'",
            f"ip address delete {ours}/32 dev lo",
        )

    def check(lane):
        caller, acceptor = connect(lane.near.app, lane.far.app.listen(), address="203.0.113.2")
        assert (caller.qp.dgid, acceptor.qp.dgid) == (f"::ffff:{b.ip}", f"::ffff:{a.ip}")
        caller.ping()

    with management(a, b), management(b, a), b.drop(f"ip daddr {b.ip} {TCP}"):
        Lanes(pair, keep=False).each(check)


def test_applications_may_choose_a_second_rail(pair, a, b):
    with a.second_device("198.51.100.1/24"), b.second_device("198.51.100.2/24"):
        pair.each(lambda host: host.daemon())
        client, server = Puppet(a), Puppet(b)
        for app in (client, server):
            wait_until(lambda: "::ffff:198.51.100." in str(rows(app, "devices")), "the GID")
        listener = server.listen(device="rxe1")
        for transport in ("tcp", "ud"):
            caller = client.resolve(b.ip, device="rxe1", transport=transport).create_qp()
            caller.connect(listener.service)
            acceptor = listener.request().accept().ready()
            assert (caller.ready().info.device, acceptor.info.device) == ("rxe1", "rxe1")
            caller.ping()
