# SPDX-License-Identifier: BSD-2-Clause
"""One daemon for a host's containers: clients in network namespaces of their own."""

import json
import signal

import pytest

from lab import together, wait_until
from model import Interface
from support import Failure, Puppet, connect, fails, rows, status, wait_for_status


class Container:
    """A network namespace with a macvlan on the host's RDMA interface, or with only a veth."""

    def __init__(self, host, ip, kind="link eth0 type macvlan", mtu=1500):
        self.host, self.ip, self.gid = host, ip, f"::ffff:{ip}"
        holder = host.start(["unshare", "--net", "sh", "-c", "echo made; exec cat"], build=None)
        holder.expect_line("made")
        self.within = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        host.run(f"ip link add name net1 mtu {mtu} netns {holder.pid} {kind}")
        self.run(
            "ip -batch -", stdin=f"link set lo up\nlink set net1 up\naddr add {ip}/24 dev net1\n"
        )
        host.defer(lambda: self.run("ip link del net1"))
        if "macvlan" in kind and hasattr(host, "devices"):
            (link,) = json.loads(self.run("ip -json link show net1").stdout)
            port = host.devices["rxe0"].ports[0]
            with host.model.lock:
                port.add_address(ip, Interface(link["ifindex"], mac=1, mtu=mtu))
            host.defer(lambda: port.remove_address(ip))

    def run(self, command, **options):
        return self.host.run([*self.within, *command.split()], **options)

    def puppet(self, **options):
        return Puppet(self.host, "root", within=self.within, **options)


def start(a, b, settings=None):
    return together(lambda: a.daemon(settings), lambda: b.daemon(settings))


@pytest.mark.soft_roce
def test_a_container_gets_its_own_gid_and_the_host_keeps_its(a, b):
    one, two = Container(a, "192.0.2.51"), Container(a, "192.0.2.52")
    bridged = Container(a, "10.1.0.2", "type veth peer name outside")
    a.daemon()

    def choice(place):
        (row,) = place.run(f"qplink devices {b.ip} --json").events
        return row["gid"]

    assert [choice(place) for place in (one, two, a, bridged)] == [one.gid, two.gid] + [
        f"::ffff:{a.ip}"
    ] * 2
    assert one.puppet().resolve(b.ip).info.gid == one.gid
    assert status(a)["namespaces"] == 1


def test_a_containers_own_routes_choose_among_its_addresses(a, b):
    inside = Container(a, "192.0.2.51")
    (link,) = json.loads(inside.run("ip -json link show net1").stdout)
    inside.run("ip address add 192.0.2.61/24 dev net1")
    port = a.devices["rxe0"].ports[0]
    port.add_address("192.0.2.61", Interface(link["ifindex"], mac=1))
    a.defer(lambda: port.remove_address("192.0.2.61"))
    inside.run(f"ip route add {b.ip} dev net1 src 192.0.2.61")
    a.daemon()

    assert inside.puppet().resolve(b.ip).info.gid == "::ffff:192.0.2.61"


def test_an_address_on_another_interface_does_not_win_a_gid(a, b):
    Container(a, "192.0.2.51")
    impostor = Container(a, "10.1.0.2", "index 77 type veth peer name outside")
    impostor.run("ip address add 192.0.2.51/24 dev net1")
    a.daemon()

    assert impostor.puppet().resolve(b.ip).info.gid == f"::ffff:{a.ip}"


@pytest.mark.parametrize("drive", ["daemon", "client"])
def test_two_containers_carry_data_between_their_own_gids(a, b, transport, drive):
    near, far = Container(a, "192.0.2.51"), Container(b, "192.0.2.62")
    start(a, b, {"qp.drive": drive})

    caller, acceptor = connect(near.puppet(transport=transport), far.puppet().listen("blocks"))

    assert (caller.info.gid, acceptor.info.gid) == (near.gid, far.gid)
    caller.check_write(acceptor), acceptor.check_read(caller)
    assert rows(b, "list")[-1]["path_state"] == "working"


def test_a_containers_interface_bounds_the_mtu(a, b):
    inside = Container(a, "192.0.2.51", mtu=700)
    start(a, b)

    caller, acceptor = connect(inside.puppet(), Puppet(b).listen())

    assert caller.qp.mtu == acceptor.qp.mtu == 512
    caller.check_write(acceptor)


def test_the_hosts_datagrams_outlast_a_container_whose_path_they_took(a, b):
    start(a, b)
    listener = Puppet(b).serve()
    with a.scope():
        Container(a, "192.0.2.51").puppet(transport="ud").dial(listener).ready()

    assert Puppet(a, transport="ud").dial(listener).ready().info.gid == f"::ffff:{a.ip}"


def test_a_name_stays_with_its_namespace_also_across_a_restart(a, b):
    one, two = Container(b, "192.0.2.61"), Container(b, "192.0.2.62")
    _, daemon = start(a, b)
    client, on_host = Puppet(a), Puppet(b, "root")
    first = one.puppet().serve("blocks", shared=True)
    second = two.puppet().serve("blocks", shared=True)
    assert (first.service, second.service) == ("blocks", f"blocks@{two.ip}")
    with pytest.raises(Failure, match="service_taken.*another network namespace"):
        on_host.listen("blocks", shared=True)
    held = client.dial(second).ready()

    daemon.restart()

    wait_for_status(b, listeners=2, connections=1, orphans=0)
    for name, place in {"blocks": one, f"blocks@{one.ip}": one, second.service: two}.items():
        caller = client.resolve(b.ip).create_qp().connect(name).ready()
        assert caller.info.peer_gid == place.gid
    held.ping()
    fails(client.resolve(b.ip).create_qp().connect("blocks@192.0.2.63"), "no_service")


def test_a_container_does_not_get_the_name_of_a_hosts_server_that_is_restarting(b):
    inside = Container(b, "192.0.2.61")
    b.daemon()
    server = Puppet(b)
    server.listen("blocks").close()
    wait_for_status(b, listeners=0)

    serving = b.start([*inside.within, "qplink", "serve", "blocks", "--json"])

    serving.expect("listening", service=f"blocks@{inside.ip}")
    with pytest.raises(Failure, match="service_taken.*last minute"):
        Container(b, "10.1.0.2", "type veth peer name outside").puppet().listen("blocks")
    assert server.listen("blocks").service == "blocks"


def test_an_invented_address_wins_no_containers_calls(a, b):
    one, two = Container(b, "192.0.2.61"), Container(b, "192.0.2.62")
    other = Container(b, two.ip, "index 77 type veth peer name outside")
    start(a, b)
    first = one.puppet().listen("blocks")
    second = two.puppet().serve("blocks")
    with pytest.raises(Failure, match="service_taken"):
        other.puppet().listen(f"blocks@{one.ip}")
    first.close()
    wait_for_status(b, listeners=1)

    other.puppet().serve("blocks")

    assert Puppet(a).dial(second).ready().info.peer_gid == two.gid


def test_no_second_listener_takes_the_long_form_of_a_name(b):
    inside = Container(b, "192.0.2.61")
    b.daemon()
    app = inside.puppet()
    app.listen("blocks", address=inside.ip, shared=True)

    for options in ({}, {"address": "127.0.0.1"}, {"address": inside.ip, "shared": True}):
        with pytest.raises(Failure, match="service_taken.*has it"):
            app.listen(f"blocks@{inside.ip}", **options)


def test_a_containers_listener_is_held_to_an_address_that_is_not_its_gid(a, b):
    inside = Container(b, "192.0.2.61")
    start(a, b, {"daemon.grace": "0s"})
    client, app = Puppet(a), inside.puppet()

    for address in ("127.0.0.1", "10.9.9.9"):
        fails(client.dial(app.serve(address=address)), "no_service")
    for address in (inside.ip, "0.0.0.0"):
        assert client.dial(app.serve(address=address)).ready().info.peer_gid == inside.gid


def test_an_address_that_becomes_local_after_its_gid_has_come_is_found(a, b):
    """So it is with IPv6, while the address is tentative."""
    inside = Container(a, "192.0.2.51")
    inside.run("ip address flush dev net1")
    a.daemon()
    app = inside.puppet()
    assert app.resolve(b.ip).info.gid == f"::ffff:{a.ip}"

    inside.run(f"ip address add {inside.ip}/24 dev net1")

    wait_until(lambda: app.resolve(b.ip).info.gid == inside.gid, "the container's GID")


def test_a_listener_that_loses_its_name_in_a_restart_is_told(b):
    inside = Container(b, "192.0.2.61")
    daemon = b.daemon()
    app = inside.puppet()
    app.listen("blocks")
    app.process.signal(signal.SIGSTOP)
    daemon.restart()
    Puppet(b).listen("blocks")

    app.process.signal(signal.SIGCONT)

    app.expect("listen_failed", reason="service_taken")
    wait_for_status(b, listeners=1)


def test_what_a_container_cannot_do_is_refused_by_name(a, b):
    inside = Container(a, "192.0.2.51")
    a.daemon()
    app = Puppet(a, "root")
    held, _ = connect(app, app.listen())

    for command in ("drain", f"end {held.info.qpn}"):
        assert "network namespace" in inside.run(f"qplink {command}", status=1).stderr
    for command in (f"ping {b.ip} 7174 --transport cm", "serve 7174 --udapl"):
        assert "container's own" in inside.run(f"qplink {command}", status=1).stderr
