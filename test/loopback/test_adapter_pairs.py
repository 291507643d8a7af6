# SPDX-License-Identifier: BSD-2-Clause
"""Every pair of adapters on one kind of fabric carries data, or is refused with the cause."""

from contextlib import ExitStack
from itertools import product

import pytest

from model.profiles import INFINIBAND_PROFILES, ROCE_PROFILES

PROFILES = ROCE_PROFILES | INFINIBAND_PROFILES
PAIRS = [*product(ROCE_PROFILES, repeat=2), *product(INFINIBAND_PROFILES, repeat=2)]
SHALLOW = 3


@pytest.fixture(scope="module")
def hosts(a):
    """One host for each adapter, with a server that mirrors the depths and one that does not."""
    found = {name: a.cluster.add_host() for name in PROFILES}
    with ExitStack() as stack:
        for name, host in found.items():
            stack.callback(host.check_health)
            stack.enter_context(host.adapter(PROFILES[name]))
            host.daemon()
            host.start("qplink serve selftest --json").expect("listening")
            host.start(f"qplink serve shallow --rd-in {SHALLOW} --json").expect("listening")
        yield found


@pytest.mark.parametrize("caller, acceptor", PAIRS)
def test_a_pair_carries_reads_at_the_full_depth(hosts, caller, acceptor):
    def ping(service, transport, status=0):
        options = f"--transport {transport} --rd-in 255 --rd-out 255 --size 8k --json"
        command = f"qplink ping {hosts[acceptor].ip} {service} {options}"
        return hosts[caller].run(command, status=status)

    for transport in ("tcp", "ud"):
        if transport == "ud" and "erdma" in (caller, acceptor):
            message = ping("selftest", transport, status=1).expect("failed")["message"]
            assert "no UD" in message and "use tcp" in message
            continue
        for service in ("shallow", "selftest"):
            # Each round posts as many READs at once as were agreed.
            done = ping(service, transport)
            done.expect("round", read=True)
            served = done.expect("connected")["peer_rd_in"]
            assert served == SHALLOW if service == "shallow" else served >= 16


@pytest.mark.parametrize("name", PROFILES)
def test_selftest_passes_on_each_adapter(hosts, name):
    events = hosts[name].run("qplink selftest --json").events

    assert events[0]["driver"] == name.partition("_ib")[0].partition("_vf")[0]
    refused = {(e["transport"], e["type"]) for e in events if e.get("result") == "refused"}
    lacks_uc = {("tcp", "uc"), ("ud", "uc")}
    expected = {"irdma": lacks_uc, "bnxt_re": lacks_uc, "ionic": lacks_uc}
    # Its refusals of RC over tcp are those of the smaller MTUs.
    expected["erdma"] = {("tcp", "rc"), ("tcp", "uc"), ("ud", "rc")}
    assert refused == expected.get(name, set())


def test_bench_needs_no_shared_receive_queue(hosts):
    bench = f"qplink bench {hosts['irdma'].ip} selftest --connections 100 --json"

    hosts["erdma"].run(bench).expect("bench", connections=100, failed=0)


def test_roce_and_infiniband_refuse_each_other(hosts):
    ping = hosts["mlx5"].run(f"qplink ping {hosts['mlx5_ib'].ip} selftest --json", status=1)

    assert "InfiniBand" in ping.expect("failed", reason="no_path")["message"]


@pytest.mark.parametrize("adapter", [name for name in PROFILES if name.startswith("mlx5")])
def test_xrc_reaches_the_srq_that_the_acceptor_names(hosts, adapter):
    host = hosts[adapter]
    server = host.start("own-qps xrc x 2")
    server.expect("listening")
    for text in ("one", "two"):
        host.run(f"own-qps xrc x {host.ip} {text}").expect("ready", rd_in=0, rd_out=16)
        server.expect("ready", rd_in=16, rd_out=0)
        server.expect("received", text=text)
    assert server.wait() == 0


@pytest.mark.parametrize("adapter", INFINIBAND_PROFILES)
def test_ud_finds_its_way_on_infiniband(hosts, adapter):
    other = hosts[next(iter(INFINIBAND_PROFILES))]
    hosts[adapter].run(f"qplink ping {other.ip} selftest --type ud --json").expect("round")
