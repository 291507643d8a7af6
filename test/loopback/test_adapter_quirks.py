# SPDX-License-Identifier: BSD-2-Clause
"""What particular adapters and drivers need of qplink. doc/adapters.md lists them."""

from dataclasses import replace

import pytest

from lab import CHECKOUT, wait_until
from model import Interface
from model.profiles import BNXT_RE, EFA, ERDMA, IONIC, IRDMA, MLX5_ROCE, RXE
from model.verbs import QpType
from support import Failure, Puppet, connect, fabric_address, rows
from support.puppet import fails

MANUAL = (CHECKOUT / "doc/adapters.md").read_text()


def start(a, b, settings=None, transport="tcp"):
    for host in (a, b):
        host.daemon(settings or {})
    return Puppet(a, transport=transport), Puppet(b).listen()


def findings(host, *peer, status=0):
    events = host.run(["qplink", "doctor", *peer, "--json"], status=status).events
    return {event["check"]: event for event in events}


def qps(port, kind):
    return [qp for qp in port.device.qps.values() if qp.type == kind]


def test_the_service_qp_starts_without_a_reset(a, b):
    with a.adapter(replace(IRDMA, reset_breaks_new_qp=True)):
        connect(*start(a, b, transport="ud"))[0].ping()


def test_a_service_qp_that_cannot_be_reset_is_replaced_and_its_peers_are_told(a, b):
    with b.adapter(IRDMA) as port:
        client, listener = start(a, b, transport="ud")
        caller, acceptor = connect(client, listener)
        before = fabric_address(listener.puppet)

        with b.model.lock:
            qps(port, QpType.UD)[0].fail()

        wait_until(lambda: fabric_address(listener.puppet) != before, "a new service QP")
        caller.close()
        acceptor.expect("disconnected", reason="peer_closed")
        connect(client, listener)[0].ping()
        assert len(qps(port, QpType.UD)) == 1


@pytest.mark.parametrize("profile", [IONIC, replace(IONIC, driver_id=12)], ids=["ionic", "other"])
def test_a_total_of_one_qps_depth_is_not_believed(a, b, profile):
    with b.adapter(profile):
        client, listener = start(a, b)
        for _ in range(3):
            caller, acceptor = connect(client, listener)
            assert acceptor.info.rd_in == 16
            caller.check_read(acceptor)


def test_the_mtu_leaves_room_for_headers_where_the_driver_does_not(a, b):
    with a.adapter(IRDMA), b.adapter(IRDMA), a.mtu(4100), b.mtu(4100):
        caller, acceptor = connect(*start(a, b), memory=65536)
        caller.check_write(acceptor)
        assert caller.qp.mtu == 2048


def test_the_mtu_is_bounded_by_the_gids_own_interface(a, b):
    def add_stacked_interface(host):
        address = f"198.51.100.{host.number}"
        host.run("ip link add link eth0 name small up mtu 1500 type macvlan")
        host.defer(lambda: host.run("ip link delete small"))
        host.run(f"ip address add {address}/24 dev small")
        interface = Interface(host.link("small")["ifindex"], 0, 1500)
        with host.model.lock:
            host.devices["hca0"].ports[0].add_address(address, interface)
        return address

    with a.adapter(MLX5_ROCE), b.adapter(MLX5_ROCE), a.mtu(9000), b.mtu(9000):
        _, address = map(add_stacked_interface, (a, b))
        client, listener = start(a, b)
        caller, acceptor = connect(client, listener, address=address, memory=65536)
        caller.check_write(acceptor)
        assert (caller.qp.mtu, connect(client, listener)[0].qp.mtu) == (1024, 4096)


def test_an_adapter_with_one_mtu_refuses_a_peer_that_needs_a_smaller_one(a, b):
    with b.adapter(ERDMA):
        client, listener = start(a, b)
        caller = client.dial(listener, mtu=512)
        listener.request().accept()
        fails(caller, "no_path", "can use only an MTU of 1024", "512")


def test_an_adapter_with_one_mtu_refuses_an_interface_that_has_no_room_for_it(a, b):
    with a.adapter(ERDMA), a.mtu(4100):
        client, listener = start(a, b)
        fails(client.dial(listener), "no_path", "only an MTU of 4096", "its interface")


def test_the_doctor_warns_of_a_default_tos_that_qplink_does_not_follow(a):
    folder = "/sys/kernel/config/rdma_cm/rxe0/ports/1"
    with a.changed("mount -t tmpfs none /sys/kernel", "umount /sys/kernel"):
        a.sh(f"mkdir -p {folder}; echo 106 >{folder}/default_roce_tos")
        with a.daemon():
            found = findings(a)["traffic_class"]
            assert found["result"] == "warning" and "qp.traffic_class = 106" in found["remedy"]
        with a.daemon({"qp.traffic_class": 106}):
            assert "traffic_class" not in findings(a)


def test_efa_is_refused_by_name_and_never_chosen(a, b):
    with a.adapter(EFA, "efa0"):
        client, listener = start(a, b)
        with pytest.raises(Failure, match="efa0 .*neither InfiniBand nor RoCE"):
            client.resolve(b.ip)
        a.add_device("zzz0", profile=RXE)
        a.defer(lambda: a.remove_device("zzz0"))
        client.expect("device_added", device="zzz0")
        assert connect(client, listener)[0].info.device == "zzz0"


@pytest.mark.parametrize("profile", [MLX5_ROCE, BNXT_RE, IONIC], ids=["mlx5", "bnxt_re", "ionic"])
def test_the_daemon_never_moves_a_qp_whose_provider_must_see_it(a, b, profile):
    with a.adapter(profile):
        daemon = a.daemon({"qp.drive": "daemon"})
        b.daemon()
        caller, _ = connect(Puppet(a), Puppet(b).listen())
        caller.ping()
        assert caller.info.drive == "client"
        daemon.expect_line("qp.drive = daemon cannot work on hca0")


@pytest.mark.parametrize("profile", [IRDMA, ERDMA], ids=["irdma", "erdma"])
def test_the_daemon_moves_a_qp_on_request_where_it_can(a, b, profile):
    with a.adapter(profile):
        caller, _ = connect(*start(a, b, {"qp.drive": "daemon"}))
        caller.ping()
        assert caller.info.drive == "daemon"


def test_the_doctor_names_a_missing_ud_and_goes_on_over_tcp(a, b):
    with a.adapter(ERDMA):
        start(a, b)
        for host, peer in ((a, b), (b, a)):
            found = findings(host, peer.ip)
            assert found["peer"]["result"] == "ok" and found["data_path"]["result"] == "warning"
        assert "no UD" in findings(a)["service_qp"]["message"]


def test_a_port_without_gids_gets_no_service_qp(a):
    with a.adapter(MLX5_ROCE, prepare=lambda port: port.gids.clear()) as port:
        a.daemon()
        assert not qps(port, QpType.UD)
        with a.model.lock:
            port.add_address(a.ip)
        wait_until(lambda: qps(port, QpType.UD), "a service QP")


def test_a_route_that_goes_with_its_next_hop_is_forgotten(a):
    a.daemon()
    a.sh("ip nexthop add id 7 via 192.0.2.9 dev eth0; ip route add 203.0.113.0/24 nhid 7")
    a.run("qplink devices 203.0.113.1")

    a.run("ip nexthop delete id 7")

    assert "no route" in a.run("qplink devices 203.0.113.1", status=1).stderr


def test_the_manual_states_the_depths_that_adapters_change(a, b):
    with a.adapter(IONIC), b.adapter(BNXT_RE):
        client, listener = start(a, b)
        caller, _ = connect(client, listener)
        assert (caller.info.rd_out, caller.qp.max_rd_atomic) == (16, 15)
        assert connect(client, listener, grant={"rd_in": 0})[1].qp.max_dest_rd_atomic == 1
    assert "16 becomes 15" in MANUAL and "even with an `rd_in` of 0" in MANUAL


@pytest.mark.parametrize("profile", [IRDMA, BNXT_RE, ERDMA], ids=["irdma", "bnxt_re", "erdma"])
def test_sending_before_rts_is_forbidden(a, profile):
    with a.adapter(profile):
        a.daemon()
        puppet = Puppet(a)
        puppet.begin("send", conn=puppet.resolve(a.ip).create_qp().id)
        puppet.process.expect_line("cannot post a send")
        puppet.kill()
    assert "Post no send until the connection is ready" in (CHECKOUT / "doc/library.md").read_text()


def test_a_daemon_can_be_made_to_demand_a_key(a):
    command = "qplinkd -c /dev/null -o security.require_key=yes"
    for process in (a.run(command, status=1), a.run(f"{command} -n", status=1)):
        assert "security.require_key is set, but there is no key" in process.stderr
    a.run("qplink keygen /tmp/required.key")
    a.run(f"{command} -o security.key_file=/tmp/required.key -n")


FEWER_OPTIONS = replace(MLX5_ROCE, ece=(0x15B3, 0x10000003))
BOTH_HAVE = 0x10000002


@pytest.mark.parametrize("transport", ["tcp", "ud"])
def test_ece_is_negotiated_unasked_and_listed_even_after_a_restart(a, b, transport):
    with a.adapter(MLX5_ROCE) as here, b.adapter(FEWER_OPTIONS) as there:
        daemons = [host.daemon() for host in (a, b)]
        caller, acceptor = connect(Puppet(a, transport=transport), Puppet(b).listen())
        caller.ping()

        assert [qps(port, QpType.RC)[0].ece_options for port in (here, there)] == [BOTH_HAVE] * 2
        for daemon, end in zip(daemons, (caller, acceptor)):
            daemon.restart()
            shown = wait_until(lambda: [r for r in rows(end.puppet, "list") if "qpn" in r])
            assert shown[0]["ece"] == f"0x15b3:{BOTH_HAVE:#x}"


@pytest.mark.parametrize(
    "other", [RXE, replace(MLX5_ROCE, ece=(0x1234, 7))], ids=["none", "vendor"]
)
def test_a_peer_without_the_same_ece_connects_without(a, b, other):
    with a.adapter(MLX5_ROCE) as port, b.adapter(other):
        client, listener = start(a, b)
        connect(client, listener)[0].ping()
        connect(listener.puppet, client.listen())[0].ping()

        assert [qp.ece_options for qp in qps(port, QpType.RC)] == [0, 0]
        assert not any("ece" in row for row in rows(client, "list"))


@pytest.mark.parametrize("qp", ["managed", "own"])
def test_a_librdmacm_program_gets_ece(a, b, qp):
    with a.adapter(MLX5_ROCE) as here, b.adapter(FEWER_OPTIONS) as there:
        start(a, b)
        server = b.start(f"qplink run cm-ece {qp} {b.ip} listen")
        server.expect_line("listening")
        for end in (a.start(f"qplink run cm-ece {qp} {b.ip} connect"), server):
            end.expect_line("established")

        assert [qps(port, QpType.RC)[0].ece_options for port in (here, there)] == [BOTH_HAVE] * 2


def test_a_containers_address_in_the_gid_table_is_never_chosen(a, b, transport):
    """It sorts first, and only its interface tells it from the host's own."""
    with a.without_device(), b.without_device(), a.second_device("198.51.100.1/24"):
        with b.second_device("198.51.100.2/24"):
            for host in (a, b):
                macvlan = Interface(index=999, mac=host.number)
                host.devices["rxe1"].ports[0].add_address(f"10.0.0.{host.number}", macvlan)
                host.daemon()
            client = Puppet(a, transport=transport)

            caller, acceptor = connect(client, Puppet(b).listen())

            assert (caller.info.gid, acceptor.info.gid) == (
                "::ffff:198.51.100.1",
                "::ffff:198.51.100.2",
            )
            assert "10.0.0." not in str(rows(client, "paths") + rows(client, "devices"))
