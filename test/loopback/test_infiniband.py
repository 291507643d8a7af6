# SPDX-License-Identifier: BSD-2-Clause
"""InfiniBand without path records: required GRHs, partitions and subnets."""

import pytest

from lab import wait_until
from model.profiles import MLX5_INFINIBAND, MLX5_INFINIBAND_GRH
from model.verbs import Event, QpType
from support import Failure, Puppet, connect, fabric_address, rows
from support.puppet import fails

LIMITED_DEFAULT, FULL_DEFAULT, BLUE, LIMITED_BLUE, RED = 0x7FFF, 0xFFFF, 0x8012, 0x0012, 0x8034


def adapter(host, *pkeys, profile=MLX5_INFINIBAND, **options):
    pkeys = pkeys or [FULL_DEFAULT]
    return host.adapter(profile, prepare=lambda port: port.set_pkeys(*pkeys), **options)


def start(a, b, transport="tcp", here=None, there=None):
    a.daemon(here or {})
    b.daemon(there or {})
    return Puppet(a, transport=transport), Puppet(b).listen()


@pytest.mark.parametrize("needed_by", ["caller", "acceptor"])
def test_a_grh_goes_both_ways_if_either_port_needs_one(a, b, transport, needed_by):
    profiles = [MLX5_INFINIBAND_GRH, MLX5_INFINIBAND][:: 1 if needed_by == "caller" else -1]
    with adapter(a, profile=profiles[0]), adapter(b, profile=profiles[1]):
        caller, acceptor = connect(*start(a, b, transport))
        caller.check_read(acceptor)
        assert caller.qp.is_global and acceptor.qp.is_global


def test_a_lid_is_an_address_only_where_no_grh_is_needed(a, b):
    with adapter(b):
        b.daemon()
        listener = Puppet(b).listen()
        address = fabric_address(listener.puppet)
        with adapter(a):
            a.daemon()
            caller, _ = connect(Puppet(a, transport="ud"), listener, address=address)
            caller.ping()
            assert not caller.qp.is_global
        with adapter(a, profile=MLX5_INFINIBAND_GRH):
            a.daemon()
            client = Puppet(a, transport="ud")
            with pytest.raises(Failure, match="needs a GRH"):
                client.resolve(address)
            assert "address" not in rows(client, "devices")[0]


@pytest.mark.parametrize(
    "ours, theirs, used",
    [
        ((LIMITED_DEFAULT, BLUE), (LIMITED_DEFAULT, RED, BLUE), BLUE),
        ((LIMITED_DEFAULT, BLUE), (FULL_DEFAULT,), LIMITED_DEFAULT),
        ((LIMITED_DEFAULT, LIMITED_BLUE), (LIMITED_DEFAULT, BLUE), LIMITED_BLUE),
    ],
)
def test_a_partition_that_works_is_found(a, b, ours, theirs, used):
    with adapter(a, *ours), adapter(b, *theirs):
        client, listener = start(a, b)
        caller, acceptor = connect(client, listener)
        caller.check_read(acceptor)
        assert (rows(client, "list")[0]["pkey"], rows(client, "list")[0]["path"]) == (
            f"{used:#06x}",
            "guess",
        )


def test_datagrams_use_the_first_full_partition(a, b):
    with adapter(a, LIMITED_DEFAULT, BLUE), adapter(b, LIMITED_DEFAULT, BLUE):
        connect(*start(a, b, "ud"))[0].ping()


@pytest.mark.parametrize(
    "ours, theirs, words",
    [
        ((LIMITED_DEFAULT,), (LIMITED_DEFAULT,), "limited members"),
        ((BLUE,), (RED,), "partition"),
    ],
)
def test_ports_that_cannot_talk_are_refused_by_name(a, b, transport, ours, theirs, words):
    with adapter(a, *ours), adapter(b, *theirs):
        b.daemon(), a.daemon()
        b.start("qplink serve x --json").expect("listening")
        ping = a.run(f"qplink ping {b.ip} x --transport {transport} --json", status=1)
        assert words in ping.expect("failed", reason="no_path")["message"]
        assert "connected" not in ping.stdout


def test_keys_that_two_applications_name_must_agree(a, b):
    with adapter(a, BLUE, RED), adapter(b, BLUE, RED):
        client, listener = start(a, b)
        caller = client.dial(listener, pkey=BLUE)
        listener.request().accept(pkey=RED)
        fails(caller, "no_path", "0x8012", "0x8034")


def test_an_acceptors_configured_key_counts_unless_the_caller_names_one(a, b):
    with adapter(a, BLUE, RED), adapter(b, BLUE, RED):
        client, listener = start(a, b, there={"qp.pkey": hex(RED)})
        for ask, index in (({}, 1), ({"pkey": BLUE}, 0)):
            caller, acceptor = connect(client, listener, ask)
            caller.ping()
            assert caller.qp.pkey_index == acceptor.qp.pkey_index == index


def test_the_service_qp_follows_its_key_to_another_index(a, b):
    with adapter(a, BLUE), adapter(b, BLUE, RED) as port:
        client, listener = start(a, b, "ud", there={"qp.pkey": hex(BLUE)})
        connect(client, listener)
        service = next(qp for qp in port.device.qps.values() if qp.type == QpType.UD)

        with b.model.lock:
            port.set_pkeys(RED, BLUE)

        wait_until(lambda: service.attr["pkey_index"] == 1, "the service QP to follow")
        connect(client, listener)[0].ping()


def test_another_subnet_is_refused_without_a_path_record(a, b, transport):
    a.cluster.network("far").prefix = 0xFEC0 << 112
    with adapter(a), adapter(b, subnet="far"):
        client, listener = start(a, b, transport)
        fails(client.dial(listener), "no_path", "another InfiniBand subnet")


def test_the_doctor_says_that_paths_are_a_guess(a):
    with adapter(a):
        a.daemon()
        found = a.run("qplink doctor --json").expect("check", check="path_records")
        assert found["result"] == "warning" and "guess" in found["message"]


def test_of_two_fabrics_with_one_prefix_the_shared_one_is_found(a, b, transport):
    with adapter(a, subnet="storage"), adapter(b, subnet="compute"):
        for host in (a, b):
            host.add_device("hca1", "shared", MLX5_INFINIBAND)
            host.defer(lambda host=host: host.remove_device("hca1"))

        caller, acceptor = connect(*start(a, b, transport))

        assert (caller.info.device, acceptor.info.device) == ("hca1", "hca1")
        caller.check_read(acceptor)


def test_hosts_on_separate_fabrics_are_refused(a, b, transport):
    with adapter(a, subnet="storage"), adapter(b, subnet="compute"):
        client, listener = start(a, b, transport)

        fails(client.dial(listener), "no_path", "do not cross", "one fabric")


def test_a_new_lid_ends_the_connection_on_both_hosts(a, b):
    with adapter(a), adapter(b) as port:
        ends = connect(*start(a, b))

        port.lid += 100
        port.tell(Event.LID_CHANGE)

        for end in ends:
            assert "changed its LID" in end.expect("disconnected", reason="no_path")["message"]
