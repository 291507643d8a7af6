# SPDX-License-Identifier: BSD-2-Clause
"""Groups over several rails, across restarts, and with pools, quotas and shared listeners."""

import hashlib
import signal
from contextlib import ExitStack

import pytest

from lab import ROCE, TCP, together, wait_until
from support import Conn, Failure, Puppet, rows, wait_for_status, wait_until_empty
from support.groups import connect_group, dial, join
from support.rails import await_rail
from support.trap import trap_env, trapped

BLOCK = 1 << 18


def start(a, b, settings=None, transport="tcp"):
    daemons = together(lambda: a.daemon(settings), lambda: b.daemon(settings))
    return Puppet(a, transport=transport), Puppet(b), daemons


def devices(group):
    return [member.info.device for member in group.members]


def test_a_group_spreads_over_the_rails_that_work(rails, a, b, transport):
    client, server, _ = start(a, b, transport=transport)
    await_rail(client, server)
    listener = server.listen(max_qps=8)
    caller, acceptor = connect_group(client, listener, 4, {"all_rails": True})
    assert devices(caller) == devices(acceptor) == ["rxe0", "rxe1"] * 2

    with b.drop(ROCE, "lab1"):
        for member in caller.members[1::2] + acceptor.members[1::2]:
            member.expect("path_down", device="rxe1")
        near, far = join(caller, acceptor, device="rxe0")
        near.check_write(far)
        other, _ = connect_group(Puppet(a), listener, 2, {"all_rails": True})
        assert devices(other) == ["rxe0"] * 2

    assert client.totals()["path_down"] == 2


@pytest.mark.parametrize("blocking", [True, False])
def test_a_group_ends_if_only_some_members_can_have_the_qp(rails, a, b, blocking):
    client, server, _ = start(a, b)
    await_rail(client, server)
    group = client.resolve(b.ip, qps=2, all_rails=True)

    if blocking:
        with pytest.raises(Failure, match="invalid.*rxe1"):
            group.call("create_bare_qp", pd=True)
    else:
        group.call("create_bare_qp", pd=True, blocking=False)
        assert "rxe1" in group.expect("failed", reason="invalid")["message"]

    assert group.info.state == "ended"
    assert client.totals()["failed"] == (not blocking)


def test_a_lost_address_takes_only_its_own_qps(rails, a, b):
    client, server, _ = start(a, b)
    await_rail(client, server)
    caller, acceptor = connect_group(client, server.listen(max_qps=2), 2, {"all_rails": True})

    with b.without_address(f"{b.ip}/24"):
        acceptor.members[0].expect("qp_lost", reason="no_path", device="rxe0")
        caller.members[1].check_write(acceptor.members[1])
        assert acceptor.info.state == "ready"


@pytest.mark.soft_roce
def test_the_transfer_example_finishes_on_the_other_rail(rails, a, b):
    client, server, _ = start(a, b)
    await_rail(client, server)
    blocks = [hashlib.shake_128(bytes([n])).hexdigest(BLOCK // 2).encode() for n in range(3)]
    receiver = b.start(["sh", "-c", "transfer copy | sha256sum"])
    sender = a.start(f"transfer {b.ip} copy")
    sender.write(blocks[0])
    wait_for_status(server, connections=4)

    with b.drop(ROCE, "lab1"):
        sender.write(blocks[1] + blocks[2][:1000])
        sender.close_stdin()
        assert sender.wait() == receiver.wait() == 0

    assert "lost QP 1" in sender.stderr and "lost QP 3" in sender.stderr
    assert (
        receiver.stdout.split()[0]
        == hashlib.sha256(b"".join(blocks)[: 2 * BLOCK + 1000]).hexdigest()
    )


@pytest.mark.soft_roce
@pytest.mark.parametrize("transport, qps", [("tcp", 4), ("ud", 16)])
def test_ping_checks_each_qp(a, b, transport, qps):
    together(a.daemon, b.daemon)
    serve = b.start("qplink serve x --json")
    serve.expect("listening")

    ping = a.run(f"qplink ping {b.ip} x --qps {qps} --size 64 --transport {transport} --json")

    for index in range(qps):
        near = ping.expect("connected", qp_index=index)
        serve.expect("connected", qp_index=index, peer_qpn=near["qpn"])
    ping.expect("round")
    serve.expect("disconnected", reason="peer_closed")


def test_ping_spreads_the_largest_group_over_both_rails(rails, a, b):
    await_rail(*start(a, b)[:2])
    b.start("qplink serve x --json").expect("listening")
    ping = a.run(f"qplink ping {b.ip} x --qps 128 --all-rails --count 0 --transport ud --json")
    used = [event["device"] for event in ping.events if event["event"] == "connected"]
    assert used == ["rxe0", "rxe1"] * 64


def test_a_group_outlives_both_daemons_and_can_still_grow(a, b, transport):
    client, server, daemons = start(a, b, transport=transport)
    caller, acceptor = connect_group(client, server.listen(max_qps=3), 2)
    for daemon in daemons:
        daemon.kill()
    caller.send_control(b"meanwhile")
    for daemon in daemons:
        daemon.start()

    assert acceptor.get_control() == b"meanwhile"
    near, far = join(caller, acceptor)
    near.check_write(far)
    client.kill()
    acceptor.expect("disconnected", reason="peer_died")
    assert not server.totals()["qp_lost"]


def test_a_qp_that_is_given_up_while_its_daemon_is_away_takes_no_other_with_it(a, b):
    client, server, (daemon, _) = start(a, b)
    caller, acceptor = connect_group(client, server.listen(max_qps=2), 2)
    daemon.kill()
    caller.members[0].disconnect().expect("qp_lost")
    daemon.start()

    acceptor.members[0].expect("qp_lost")

    caller.members[1].check_write(acceptor.members[1])
    assert acceptor.info.state == "ready"


def test_all_rails_does_not_take_silence_for_one_rail(rails, a, b):
    client, server, _ = start(a, b)
    await_rail(client, server)
    with b.drop(TCP), pytest.raises(Failure, match="unreachable.*rails"):
        client.resolve(b.ip, qps=2, all_rails=True, timeout_ms=5000)

    caller, _ = connect_group(client, server.listen(max_qps=2), 2, {"all_rails": True})
    assert devices(caller) == ["rxe0", "rxe1"]


@pytest.mark.parametrize("settings", [{}, {"network.fallback": "cm"}], ids=["plain", "fallback"])
def test_all_rails_waits_for_the_other_daemon_to_show_them(rails, a, b, settings):
    a.daemon(settings)
    client = Puppet(a)
    with pytest.raises(Failure, match="no_peer_daemon.*rails"):
        client.resolve(b.ip, qps=2, all_rails=True, timeout_ms=3000)
    pinging = a.start(f"qplink ping {b.ip} late --qps 2 --all-rails --wait --json")
    b.daemon(), b.start("qplink serve late")

    assert {pinging.expect("connected")["device"] for _ in range(2)} == {"rxe0", "rxe1"}
    assert pinging.wait() == 0


def test_the_quota_counts_each_qp(a, b):
    client, server, _ = start(a, b, {"limits.user_connections": 4})
    listener = server.listen(max_qps=8)
    dial(client, listener, 5).expect("failed", reason="quota")
    wait_until_empty(client), wait_until_empty(server, listeners=1)
    connect_group(client, listener, 4)


def test_a_listener_that_does_not_read_is_busy_for_a_group(a, b):
    client, server, _ = start(a, b, {"limits.output": "16KiB"})
    listener = server.listen(max_qps=128)
    server.process.signal(signal.SIGSTOP)
    client.start_many(b.ip, listener.service, 200, receives=1, data=bytes(4096))
    wait_for_status(b, handshakes=200)

    failure = dial(client, listener, 128).expect("failed", reason="busy")

    assert "not reading its requests" in failure["message"]
    server.process.signal(signal.SIGCONT)


def test_a_group_made_under_the_key_takes_no_qp_without_it(a, b):
    for host in (a, b):
        host.write("/tmp/key", f"qplink-keys 1\nkey 0000aaaa {'5a' * 32}\n", 0o600, "qplink")
    client, server, daemons = start(a, b, {"security.key_file": "/tmp/key"})
    caller, acceptor = connect_group(client, server.listen(max_qps=3), 2)
    for daemon in daemons:
        daemon.kill()
    for daemon in daemons:
        daemon.start({"security.key_file": "none"})

    member = client.resolve(b.ip).create_qp().connect("x", join=caller.id)

    member.expect("failed", reason="rejected")
    caller.members[0].check_write(acceptor.members[0])


def test_a_waiting_group_outwaits_a_listener_that_had_only_part_of_it(a, b):
    client, server, _ = start(a, b)
    first = server.listen("x", backlog=1, max_qps=2)
    client.dial(first), first.request()
    caller = dial(client, first, 2, wait=True)
    wait_for_status(server, handshakes=3)

    first.close()

    server.listen("x", max_qps=2).request().create_qps().accept()
    caller.ready()


def test_a_refused_pool_is_not_kept_for_the_qps_that_join(rails, a, b):
    client, server, _ = start(a, b)
    await_rail(client, server)
    server.call("pool_open", count=1, device="rxe1")
    listener = server.listen(max_qps=2)
    caller = dial(client, listener, 1)
    acceptor = listener.request()
    with pytest.raises(Failure, match="invalid"):
        acceptor.call("take_bare_qp")
    acceptor.create_qps().accept().ready()

    near, far = join(caller.ready(), acceptor)
    near.check_write(far)


def test_a_pool_accepts_a_group_and_the_qps_that_join_it(a, b):
    client, server, _ = start(a, b)
    server.call("pool_open", count=2)
    listener = server.listen(pool=True, max_qps=4)
    caller = dial(client, listener, 3).ready()
    acceptor = listener.accepted()

    member = client.resolve(b.ip).create_qp().connect("x", join=caller.id).ready()

    assert Conn(server, server.expect("ready")["conn"]).info.qp_index == 3
    assert acceptor.member(2).info.peer_qpn == caller.members[2].info.qpn
    member.ping(), caller.members[2].ping()


def test_rule_5_data_may_overtake_a_qp_that_joins_unasked(a, b):
    a.daemon(), b.daemon(env=trap_env(b))
    client, server = Puppet(a, transport="tcp"), Puppet(b)
    server.call("pool_open", count=2)
    listener = server.listen(pool=True, max_qps=2)
    caller = dial(client, listener, 1).ready()
    listener.accepted(), listener.close()

    with ExitStack() as until_the_end:
        with trapped(b, "RTS"):
            member = client.resolve(b.ip).create_qp().connect("x", join=caller.id)
            wait_until(lambda: "accepting" in str(rows(server, "list")), "the accept")
            until_the_end.enter_context(b.drop(TCP))
        member.ready().ping()
        assert Conn(server, server.expect("overtaken")["conn"]).ready().info.qp_index == 1


def test_shared_listeners_get_whole_groups_and_pass_them_on(a, b):
    client, first, _ = start(a, b)
    old = first.listen("x", shared=True, max_qps=4, no_request_events=True)
    new = Puppet(b).listen("x", shared=True, max_qps=4)
    callers = [dial(client, new, 4) for _ in range(4)]
    wait_for_status(b, handshakes=16)

    old.stop()

    for _ in callers:
        new.request().create_qps().accept()
    for caller in callers:
        caller.ready()


def test_a_mesh_can_have_a_group_for_each_rank(a, b):
    together(a.daemon, b.daemon)
    apps = [Puppet(host) for host in (a, b, a)]
    for rank, app in enumerate(apps):
        app.call("mesh_open", rank=rank, hosts=f"{a.ip} {b.ip} {a.ip}", qps=3, on_first_use=True)
    for app, call in [(app, app.begin("mesh_wait")) for app in apps]:
        app.finish(call)

    assert [apps[1].call("mesh_conn", rank=rank)["qps"] for rank in (0, 2)] == [3, 3]
    wait_for_status(b, connections=6, handshakes=0)
    for app in apps:
        app.call("mesh_close")
    wait_until_empty(a), wait_until_empty(b)
