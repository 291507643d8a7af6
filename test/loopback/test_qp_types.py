# SPDX-License-Identifier: BSD-2-Clause
"""UD and XRC QPs."""

import pytest

from lab import together
from support import Puppet


@pytest.fixture
def daemons(a, b):
    together(lambda: a.daemon(keep=True), lambda: b.daemon(keep=True))


@pytest.mark.soft_roce
def test_ping_sends_datagrams_to_the_qp_that_it_has_looked_up(daemons, a, b, transport):
    serve = b.start("qplink serve x --json")
    serve.expect("listening")

    ping = a.run(f"qplink ping {b.ip} x --type ud --transport {transport} --json")

    near = ping.expect("connected", type="ud", mtu=1024, rd_in=0, rd_out=0)
    serve.expect("connected", type="ud", qpn=near["peer_qpn"])
    ping.expect("round", size=4096)


@pytest.mark.soft_roce
def test_one_ud_qp_of_the_application_serves_caller_after_caller(daemons, a, b):
    server = b.start("own-qps ud x 2")
    server.expect("listening")
    for text in ("one", "two"):
        a.run(f"own-qps ud x {b.ip} {text}").expect("ready", peer_qkey=0x4242)
        server.expect("received", text=text)
    assert server.expect("ready")["qpn"] == server.expect("ready")["qpn"]
    assert server.wait() == 0


def test_a_listener_gets_no_ud_qp_unless_it_asks(daemons, a, b):
    listener = Puppet(b).listen()
    caller = Puppet(a).resolve(b.ip).create_qp(type="ud").connect(listener.service)
    listener.request().accept()
    assert "an RC QP and the other a UD QP" in caller.expect("failed", reason="no_path")["message"]
