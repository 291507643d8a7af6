# SPDX-License-Identifier: BSD-2-Clause
"""The qplink command, as people and scripts use it."""

import json
import signal

import pytest

from lab import ROCE, TCP, wait_until


@pytest.fixture(scope="module", autouse=True)
def daemons(a, b):
    with a.daemon(), b.daemon():
        yield


def serve(host, *options, service="cli", **how):
    server = host.start(["qplink", "serve", service, "--json", *options], user="bob", **how)
    server.expect("listening", service=service)
    return server


def ping(host, address, *options, service="cli", **how):
    return host.start(["qplink", "ping", address, service, "--json", *options], user="alice", **how)


def stop(process):
    process.signal(signal.SIGTERM)
    return process.wait()


def rows(host, *command):
    output = host.run(["qplink", *command, "--json"]).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_no_daemon_is_a_failed_event(a):
    env = {"QPLINK_SOCKET": "/tmp/absent.sock"}
    for command in (["serve", "x"], ["ping", a.ip, "x"], ["bench", a.ip, "x"], ["status"]):
        run = a.run(["qplink", *command, "--json"], env=env, status=1)
        assert "absent.sock" in run.expect("failed", reason="no_daemon")["message"]


@pytest.mark.soft_roce
def test_ping_reports_both_ends_and_checks_data(a, b):
    server = serve(b, "--rd-in", 2)
    client = ping(a, b.ip, "--rd-out", 16, "--size", 9001, "--count", 3)
    ours, theirs = client.expect("connected"), server.expect("connected")
    assert (ours["asked_rd_out"], ours["rd_out"], theirs["rd_in"]) == (16, 2, 2)
    assert (ours["transport"], ours["mtu"]) == ("tcp", 1024)
    assert ours["driven_by"] == theirs["driven_by"] == "daemon"
    for key in ("gid", "qpn"):
        assert (ours[key], ours[f"peer_{key}"]) == (theirs[f"peer_{key}"], theirs[key])
    assert client.wait() == 0
    assert [client.expect("round", size=9001, read=True)["round"] for _ in range(3)] == [1, 2, 3]
    server.expect("disconnected", reason="peer_closed", qpn=theirs["qpn"])


@pytest.mark.soft_roce
def test_depth_zero_leaves_the_read_out(a, b):
    serve(b, "--rd-in", 0)
    text = a.run(["qplink", "ping", b.ip, "cli", "--rd-out=4", "--size=0"]).stdout
    assert "rd_out 0 (asked 4)" in text and "SEND and WRITE" in text


@pytest.mark.soft_roce
def test_serve_answers_many_clients_at_once(a, b):
    server = serve(b, "--quiet")
    pings = [ping(host, b.ip, "--count", 10, "--size", "8k") for host in (a, b)]
    bench = a.run(["qplink", "bench", b.ip, "cli", "--connections", 200, "--window", 50, "--json"])
    result = bench.expect("bench", connections=200, failed=0, window=50)
    assert 0 < result["p50_ms"] <= result["p99_ms"] < result["total_ms"]
    assert [client.wait() for client in pings] == [0, 0]
    assert stop(server) == 0
    assert [event["event"] for event in server.events] == ["listening"]


@pytest.mark.soft_roce
def test_bench_honours_its_window(a, b):
    serve(b)
    run = a.run(["qplink", "bench", b.ip, "cli", "--connections", 20, "--window", 1, "--json"])
    result = run.expect("bench", failed=0)
    # Connections that never overlap add up to at most the total, and 11 last p50 or longer.
    assert 11 * result["p50_ms"] <= result["total_ms"]


def test_bench_shows_progress_on_a_terminal_only(a, b):
    serve(b)
    command = f"qplink bench {b.ip} cli --connections 20 --window 1"

    assert " of 20\r" in a.run(["script", "-qec", command, "/dev/null"]).stdout
    assert a.run(command).stderr == ""


def test_bench_counts_failures_by_reason(a, b):
    command = ["qplink", "bench", b.ip, "nobody", "--connections", 30, "--window", 5, "--json"]
    run = a.run(command, status=1)
    run.expect("failed", reason="no_service", count=30)
    run.expect("bench", connections=30, failed=30)


def test_signals_end_connections_in_order(a, b):
    server = serve(b)
    first, second = (ping(a, b.ip, "--hold", 600) for _ in range(2))
    for client in (first, second):
        client.expect("holding")
    first.signal(signal.SIGINT)
    assert first.wait() == 0
    server.expect("disconnected", reason="peer_closed")
    assert stop(server) == 0
    second.expect("disconnected", reason="peer_closed")
    assert second.wait() == 1


def test_ping_says_what_it_waited_for(a, b):
    """Only without checks does a connect succeed where packets do not cross."""
    settings = {"network.check_paths": "no", "network.port": 7621}
    near, far = (host.daemon(settings, socket="/run/qplink/two.sock") for host in (a, b))
    server = serve(b, env=far.env)
    with b.drop(ROCE):
        client = ping(a, b.ip, "--timeout", 3, env=near.env)
        assert "first SEND" in client.expect("failed")["message"]
        assert client.wait() == 1
    server.signal(signal.SIGSTOP)
    client = ping(a, b.ip, "--timeout", 3, env=near.env)
    client.expect("failed", reason="timed_out")
    assert client.wait() == 1


@pytest.mark.soft_roce
def test_rule_5_serve_answers_data_that_overtakes_the_ready_event(a, b):
    server = serve(b)
    server.signal(signal.SIGSTOP)
    client = ping(a, b.ip, "--hold", 600)
    wait_until(lambda: any(a.ip in str(row) for row in rows(b, "list")), "the request")
    with b.drop(TCP):  # the REP can leave, but no RTU can arrive
        server.signal(signal.SIGCONT)
        client.expect("holding")
        server.expect("connected")


@pytest.mark.guests_only("needs a limit on locked memory")
def test_a_ping_beyond_the_servers_means_harms_no_other(a, b):
    server = b.start("prlimit --memlock=1048576 qplink serve cli --json", user="bob")
    server.expect("listening")
    assert "ulimit -l" in ping(a, b.ip, "--size", "1M").expect("failed")["message"]
    assert ping(a, b.ip).wait() == 0


@pytest.mark.soft_roce
def test_queries_show_the_same_keys_to_people_and_scripts(a, b):
    serve(b)
    ping(a, b.ip, "--hold", 600).expect("holding")
    for command in (["status"], ["list"], ["peers"], ["devices"], ["devices", a.ip]):
        found = rows(b, *command)
        assert found and all("event" in row for row in found)
        lines = [line.split() for line in b.run(["qplink", *command]).stdout.lower().splitlines()]
        shown = [line[0] for line in lines] if command == ["status"] else lines[0]
        keys = {key.removesuffix("_ms") for row in found for key in row}
        assert {"event", *shown} == keys - {"peer_qpn"}  # which shares the column of qpn


def test_a_hostile_name_stays_text(b):
    serve(b, service='x\033[2J\n"y')
    server = b.start(["qplink", "serve", "z\033[2J\nforged"])
    server.expect_line(r"listening for 'z\\x1b\[2J\\x0aforged'")
    listing = b.run(["qplink", "list"]).stdout
    assert len(listing.splitlines()) == 3 and "\033" not in listing


@pytest.mark.soft_roce
def test_serve_follows_a_device_that_goes_and_comes(a, b):
    server = serve(b)
    client = ping(a, b.ip, "--hold", 600)
    client.expect("holding")
    with b.without_device():  # which waits until serve has let go of it
        server.expect("disconnected", reason="device_removed")
        assert client.wait() == 1
    wait_until(lambda: any("gid" in row for row in rows(b, "devices")), "the new device")
    assert ping(a, b.ip).wait() == 0
