# SPDX-License-Identifier: BSD-2-Clause
"""The examples, as their comments say to run them."""

import pytest

pytestmark = pytest.mark.soft_roce


@pytest.fixture(scope="module", params=["daemon", "client"], autouse=True)
def server_daemon(request, a, b):
    settings = {"qp.drive": request.param}
    with a.daemon(settings), b.daemon(settings) as daemon:
        yield daemon


@pytest.mark.parametrize("command", ["server echo", "event-server rxe0 echo"])
def test_server_echoes_each_client(a, b, command):
    server = b.start(command, user="bob")
    server.expect_line("^listening$")

    for host, text in (("b", "one"), (f"[{b.ip6}]:7620", "two")):
        assert a.run(["client", host, "echo", text], user="alice").stdout == f"{text}\n"
        server.expect_line("^peer_closed: ")


def test_client_says_why_it_cannot_connect(a, b):
    client = a.run(["client", b.ip, "absent", "text"], user="alice", status=1)

    assert "absent" in client.stderr


def test_server_outlives_its_daemon(a, b, server_daemon):
    b.start("server echo", user="bob").expect_line("^listening$")

    server_daemon.kill()
    server_daemon.start({"daemon.grace": "1min"})

    assert a.run("client b echo again", user="alice").stdout == "again\n"
