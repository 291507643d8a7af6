# SPDX-License-Identifier: BSD-2-Clause
"""Applications that start before the daemons."""

import pytest

from lab import wait_until
from support import Failure, Puppet, rows


@pytest.mark.soft_roce
def test_ping_waits_for_both_daemons_and_the_service(a, b, transport):
    ping = a.start(f"qplink ping {b.ip} late --wait --transport {transport} --json", user="alice")
    ping.wait_until_asleep()
    a.daemon()
    wait_until(
        lambda: 'begun_total{role="caller"} 0' not in a.run("qplink metrics").stdout,
        "the first call",
    )
    b.daemon()
    b.start("qplink serve late", user="bob")

    ping.expect("round")
    assert ping.wait() == 0
    assert rows(a, "failures") == rows(b, "failures") == []


def test_an_open_waits_only_until_its_deadline(a):
    with pytest.raises(Failure, match="no_daemon"):
        Puppet(a, open={"wait": True, "timeout_ms": 300})
