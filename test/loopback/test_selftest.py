# SPDX-License-Identifier: BSD-2-Clause
"""qplink selftest, between two hosts and on one."""

from itertools import product

import pytest

from lab import ROCE

pytestmark = pytest.mark.soft_roce


@pytest.fixture(autouse=True)
def daemons(pair):
    pair.each(lambda host: host.daemon(keep=True))


def test_every_case_passes_between_two_hosts(a, b):
    b.start("qplink serve selftest --quiet --json", user="bob").expect("listening")

    test = a.run(f"qplink selftest {b.ip} --timeout 30 --json", user="alice")

    test.expect("adapter", device="rxe0", driver="rxe", kernel=a.run("uname -r").stdout.strip())
    test.expect("selftest", passed=40, refused=0, failed=0)
    cases = [event for event in test.events if event["event"] == "case"]
    modes = set(product(["tcp", "ud"], ["daemon", "client"], ["rc", "uc"]))
    assert {(case["transport"], case["driven_by"], case["type"]) for case in cases} == modes
    assert {case["rd_out"] for case in cases} == {0, 1, 2, 16, 128}
    assert {case["mtu"] for case in cases} == {256, 512, 1024}


def test_a_host_tests_itself_and_prints_a_table(a):
    lines = a.run("qplink selftest --device rxe0 --timeout 30", user="alice").stdout.splitlines()

    assert {"driver", "firmware", "kernel"} <= {line.split()[0] for line in lines if line}
    assert "TRANSPORT DRIVEN_BY TYPE RD_IN RD_OUT MTU RESULT".split() in map(str.split, lines)
    assert lines[-1] == "40 passed, 0 refused, 0 failed"
    assert not a.run("qplink list --json").events


def test_dropped_roce_is_named(a, b):
    b.start("qplink serve selftest --quiet --json").expect("listening")

    with b.drop(ROCE):
        test = a.run(f"qplink selftest {b.ip} --timeout 2 --json", status=1)

    fault = test.expect("selftest", passed=0, failed=1)["fault"]
    assert "RDMA datagrams" in fault and "UDP port 4791" in fault


def test_a_missing_server_or_device_is_named(a, b):
    assert "run 'qplink serve selftest' on" in a.run(f"qplink selftest {b.ip}", status=1).stdout
    assert "no RDMA device called x9" in a.run("qplink selftest --device x9", status=1).stderr
