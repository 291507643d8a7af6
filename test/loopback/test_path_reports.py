# SPDX-License-Identifier: BSD-2-Clause
"""Asking which of the paths to a host work."""

import pytest

from lab import ROCE
from support import connect
from support.rails import RAIL_B, start_on_rails


@pytest.mark.soft_roce
def test_an_application_lists_the_paths_to_a_host(rails, a, b):
    client, _ = start_on_rails(a, b, "tcp")

    def paths(**options):
        found = client.call("query", topic="paths", host=b.ip, **options)["rows"]
        return [(row["device"], row["peer_gid"], row["state"]) for row in found]

    first, second = ("rxe0", f"::ffff:{b.ip}", "working"), ("rxe1", f"::ffff:{RAIL_B}", "working")
    assert paths() == [first, second]
    assert paths(device="rxe1") == [second]
    with b.drop(ROCE, "lab1"):
        assert paths() == [first, (*second[:2], "dead")]
    assert paths() == [first, second]
    assert "start qplinkd there" in a.run(f"qplink paths {b.ip}:7999", status=1).stderr


@pytest.mark.soft_roce
def test_the_doctor_names_the_rail_that_is_dropped(rails, a, b, transport):
    client, listener = start_on_rails(a, b, transport, {"network.transport": transport})

    def doctor(arguments, status):
        checks = a.run(f"qplink doctor {arguments} --json", status=status).events
        return [(c["host"], c["rail"], c["result"]) for c in checks if c["check"] == "data_path"]

    assert doctor(b.ip, 0) == [(b.ip, "rxe0", "ok"), (b.ip, "rxe1", "ok")]
    for address in (RAIL_B, b.ip):
        connect(client, listener, address=address)

    with b.drop(ROCE, "lab1"):
        assert doctor(f"{RAIL_B} {b.ip}", 1) == [
            (RAIL_B, "rxe1", "failed"),
            (RAIL_B, "rxe0", "ok"),
            (b.ip, "rxe0", "ok"),
            (b.ip, "rxe1", "failed"),
        ]
        for address in (RAIL_B, b.ip):
            connect(client, listener, address=address)[0].ping()
        assert doctor(f"{b.ip} --device rxe0", 0) == [(b.ip, "rxe0", "ok")]
        assert "rxe1 port 1" in a.run(f"qplink doctor {b.ip} --device rxe1", status=1).stdout
