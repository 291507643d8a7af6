# SPDX-License-Identifier: BSD-2-Clause
"""What an application may do with the library: fork, and use many threads."""

import pytest

from lab import together
from support.stress import stress

ROUNDS = 12


@pytest.fixture(autouse=True)
def daemons(pair):
    pair.each(lambda host: host.daemon(keep=True))


@pytest.mark.not_under_tsan("it cannot start threads in a forked child")
@pytest.mark.soft_roce
@pytest.mark.parametrize("transport", ["tcp", "ud"])
def test_a_child_neither_harms_its_parent_nor_hides_its_death(a, b, transport):
    server = b.start("qplink serve stress --json")
    server.expect("listening")
    family = stress(a, "fork", b.ip, transport, user="alice")
    child = family.expect("child")

    ping = b.run(f"qplink ping {a.ip} stress --transport {transport} --json", status=1)
    ping.expect("failed", reason="rejected")
    parent = family.expect("parent")
    family.signal(9)

    server.expect("disconnected", reason="peer_died", peer_qpn=parent["qpn"])
    rows = a.run("qplink list --json").events
    assert [(row["pid"], row["qpn"]) for row in rows] == [(child["pid"], child["qpn"])]


def test_many_threads_share_each_kind_of_handle_tsan(a, b):
    """One host calls over tcp and has the daemon move its QPs. The other does neither."""
    b.daemon({"qp.drive": "client"})
    options = {"count": ROUNDS, "build": "tsan", "env": {"TSAN_OPTIONS": "halt_on_error=1"}}
    ends = together(
        lambda: stress(a, "threads", b.ip, "tcp", **options),
        lambda: stress(b, "threads", a.ip, "ud", **options),
    )
    results = []
    for event in ("listening", "called"):
        results = [end.expect(event) for end in ends]
        for end in ends:
            end.send("")
    for result, other in zip(results, reversed(ends)):
        assert other.expect("done")["accepted"] >= result["connected"] >= ROUNDS // 2
        assert other.wait() == 0
