# SPDX-License-Identifier: BSD-2-Clause
"""Ranks of a job that connect to each other."""

import re
import time

import pytest

from lab import together
from support import Failure, Puppet, rows, status, wait_for_status, wait_until_empty


@pytest.fixture
def daemons(a, b):
    together(lambda: a.daemon(keep=True), lambda: b.daemon(keep=True))


def open_rank(hosts, rank, **options):
    app = Puppet(hosts[rank])
    app.call("mesh_open", rank=rank, hosts=" ".join(host.ip for host in hosts), **options)
    return app


def start_command(hosts, rank, *options):
    listed = ", ".join(host.ip for host in hosts) + ","
    command = ["qplink", "mesh", "job", "--rank", str(rank), "--hosts", listed, "--json"]
    return hosts[rank].start([*command, *options], user="alice")


@pytest.mark.soft_roce
def test_eight_ranks_start_in_any_order_with_one_daemon_late(a, b):
    """The pauses are what is staged: nothing waits for them to have had an effect."""
    a.daemon()
    hosts, ranks = [a, b] * 4, {}
    for rank in (5, 2, 7, 0, 3, 6, 1, 4):
        command = ["mesh", "job", str(rank), *(host.ip for host in hosts)]
        ranks[rank] = hosts[rank].start(command, user="alice")
        time.sleep(3 / 8)
    time.sleep(1)
    b.daemon()

    for rank, process in ranks.items():
        assert process.wait() == 0
        heard = sorted(map(int, re.findall(r"heard rank (\d)", process.stdout)))
        assert heard == [other for other in range(8) if other != rank]
    assert sum(process.stdout.count("made QP") for process in ranks.values()) == 56
    for host in (a, b):
        wait_until_empty(host)
        assert rows(host, "failures") == []


@pytest.mark.soft_roce
def test_the_command_checks_each_connection(daemons, a, b, transport):
    hosts = [a, b, b]
    ranks = [start_command(hosts, rank, "--transport", transport) for rank in range(3)]
    for rank, process in enumerate(ranks):
        assert process.expect("mesh", rank=rank, connections=2, failed=0)["total_ms"] > 0
        assert process.wait() == 0


def test_a_failure_names_the_ranks_that_are_missing(daemons, a, b):
    hosts = [a, b] * 3
    present = open_rank(hosts, 1)
    with pytest.raises(Failure, match=r'no_service: the mesh "job" lacks ranks 0, 3-5; rank 0, at'):
        open_rank(hosts, 2, timeout_ms=2500).call("mesh_wait")
    assert present.call("mesh_conn", rank=2)["peer_rank"] == 2


def test_the_command_fails_without_a_rank(daemons, a, b):
    process = start_command([a, b], 0, "--timeout", "3")
    assert "lacks rank 1" in process.expect("failed", reason="timed_out")["message"]
    process.expect("mesh", connections=0, failed=1)
    assert process.wait() == 1


def test_each_rank_gets_the_others_private_data(daemons, a, b, transport):
    hosts = [a, b, a]
    apps = [open_rank(hosts, rank, data=b"r%d" % rank, transport=transport) for rank in (2, 0, 1)]
    for rank, app in zip((2, 0, 1), apps):
        app.call("mesh_wait")
        for other in {0, 1, 2} - {rank}:
            assert bytes.fromhex(app.call("mesh_conn", rank=other)["data"]) == b"r%d" % other
    for app in apps:
        app.call("mesh_close")
    wait_until_empty(a), wait_until_empty(b)


@pytest.mark.soft_roce
def test_ranks_connect_on_first_use_and_only_once(daemons, a, b, transport):
    hosts = [a, b, b]
    apps = [open_rank(hosts, rank, on_first_use=True, transport=transport) for rank in range(3)]
    assert status(b)["connections"] == status(b)["handshakes"] == 0

    calls = apps[0].begin("mesh_conn", rank=1), apps[1].begin("mesh_conn", rank=0)

    near, far = (app.finish(call) for app, call in zip(apps, calls))
    assert (near["qpn"], near["peer_qpn"]) == (far["peer_qpn"], far["qpn"])
    wait_for_status(b, connections=1, handshakes=0)


def test_a_mesh_refuses_strangers_and_other_lists(daemons, a, b):
    open_rank([b, a], 0)
    stranger = Puppet(a).resolve(b.ip).create_qp().connect("job/0")
    assert "only its other ranks" in stranger.expect("failed", reason="rejected")["message"]
    with pytest.raises(Failure, match="a list of 2 hosts, but rank 1 one of 3"):
        open_rank([b, a, a], 1).call("mesh_wait")
    with pytest.raises(Failure, match="service_taken"):
        open_rank([b, a], 0)


def test_a_mesh_can_be_closed_while_it_calls(daemons, a, b):
    app = open_rank([b, b, a], 2)
    with pytest.raises(Failure):
        app.call("mesh_wait", timeout_ms=100)
    app.call("mesh_close")
    wait_until_empty(app)
