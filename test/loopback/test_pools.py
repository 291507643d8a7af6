# SPDX-License-Identifier: BSD-2-Clause
"""QPs that are made ahead, and listeners that accept from them unasked."""

import errno
from contextlib import ExitStack

import pytest

from lab import TCP, UD_PACKETS, wait_until
from support import Conn, Failure, Puppet, fails, rows, wait_for_status
from support.rails import RAIL_B, start_on_rails
from support.trap import trap_env, trapped


@pytest.fixture(params=["daemon", "client"])
def daemons(request, a, b):
    return [host.daemon({"qp.drive": request.param}, env=trap_env(host)) for host in (a, b)]


@pytest.fixture
def plain_daemons(a, b):
    return a.daemon(), b.daemon()


def with_pool(host, count, transport="default", env=None, **options):
    app = Puppet(host, transport=transport, env=env or {})
    app.call("pool_open", count=count, **options)
    return app


def state(app):
    reply = app.call("pool_state")
    return reply["count"], reply["prepared"], reply["released"]


def await_count(app, count):
    wait_until(lambda: state(app)[0] == count, f"{count} QPs in the pool")


def dial_warm(client, listener, address=None, **options):
    caller = client.resolve(address or listener.host.ip).create_qp(pool=True)
    return caller.connect(listener.service, **options)


def assert_nothing_leaks(app):
    app.reset()
    app.call("pool_close")
    wait_until(lambda: state(app)[1] == state(app)[2], "each prepared QP to be released")


@pytest.mark.soft_roce
def test_both_ends_draw_from_a_pool_that_then_refills(daemons, a, b, transport):
    client, server = with_pool(a, 3, transport), with_pool(b, 3)
    assert state(client) == (3, 3, 0)

    caller = client.resolve(b.ip).create_qp(pool=True)
    assert caller.qp.state == "INIT"
    listener = server.listen()
    caller.connect(listener.service)
    acceptor = listener.request().create_qp(pool=True).accept().ready()
    caller.ready().ping()
    caller.check_read(acceptor)

    for app in (client, server):
        wait_until(lambda: state(app) == (3, 4, 0), "the refill")
        assert_nothing_leaks(app)


def test_a_warm_connect_makes_no_qp(plain_daemons, a, b):
    client, listener = with_pool(a, 2), with_pool(b, 2).listen(pool=True)
    with a.intercept("create_qp"), b.intercept("create_qp"):
        for _ in range(2):
            dial_warm(client, listener).ready().ping()


def test_an_empty_pool_only_means_a_cold_qp(plain_daemons, a, b):
    client, listener = with_pool(a, 0), with_pool(b, 0).listen(pool=True)
    dial_warm(client, listener).ready().ping()
    assert state(client) == (0, 1, 0)


@pytest.mark.soft_roce
def test_a_listener_shows_only_ready_connections(daemons, a, b, transport):
    server = with_pool(b, 2)
    listener = server.listen(pool=True, data=b"welcome", rd_in=4)
    client = Puppet(a, transport=transport)

    for number in range(4):
        caller = client.dial(listener, data=bytes([number]), rd_out=16).ready()
        acceptor = listener.accepted()
        assert (acceptor.info.data, acceptor.info.state) == (bytes([number]), "ready")
        assert (caller.info.data, caller.qp.max_rd_atomic) == (b"welcome", 4)
        caller.ping(), acceptor.ping()

    fails(client.dial(listener, min_rd_out=8), "depth_too_low")
    assert set(+server.totals()) == {"ready", "messages"}
    assert_nothing_leaks(server)


@pytest.mark.soft_roce
def test_rule_5_data_may_overtake_a_connection_that_is_accepted_unasked(daemons, a, b, transport):
    server = with_pool(b, 1, env=trap_env(b))
    listener, client = server.listen(pool=True), Puppet(a, transport=transport)
    with ExitStack() as until_the_end:
        with trapped(b, "RTS"):
            caller = client.dial(listener)
            wait_until(lambda: "accepting" in str(rows(server, "list")), "the accept")
            until_the_end.enter_context(b.drop({"tcp": TCP, "ud": UD_PACKETS}[transport]))
        caller.ready().ping()
        assert server.expect("overtaken")["conn"] == listener.accepted().id


def test_the_backlog_bounds_the_connections_that_nobody_takes(plain_daemons, a, b):
    server = with_pool(b, 1)
    listener, client = server.listen(pool=True, backlog=2, no_request_events=True), Puppet(a)
    first, second = (client.dial(listener, data=name).ready() for name in (b"1", b"2"))
    third = client.dial(listener, data=b"3")
    wait_until(lambda: "deciding" in str(rows(server, "list")), "the third to wait")
    first.close()
    wait_for_status(server, connections=1)

    def take():
        return Conn(server, server.call("get_request", listener=listener.id)["conn"])

    ended = take()
    assert ended.info.data == b"1"
    ended.expect("disconnected", reason="peer_closed")
    third.ready()
    listener.close()
    for caller in (second, third):
        caller.expect("disconnected", reason="peer_closed")
    assert_nothing_leaks(server)


def test_a_caller_hears_why_the_listener_has_no_qp(plain_daemons, a, b):
    listener = with_pool(b, 0).listen(pool=True)
    with b.intercept("create_qp", errno.ENOMEM):
        fails(Puppet(a).dial(listener), "peer_qp_failed", "cannot create a QP", "ulimit -l")
    untaken = listener.puppet.listen(pool=True, no_request_events=True)
    caller = Puppet(a).dial(untaken).ready()
    listener.puppet.call("pool_close")
    caller.expect("disconnected")
    fails(Puppet(a).dial(listener), "peer_qp_failed", "the pool has been closed")


def test_a_key_is_free_after_a_second_call_that_is_refused_at_once(a, b):
    """The second call ends the first, and so gets its turn while it is still taking the key."""
    a.daemon(), b.daemon(env=trap_env(b))
    server, client = with_pool(b, 2), Puppet(a)
    listener = server.listen(pool=True, data=bytes(600))

    def call(transport):
        caller = client.resolve(b.ip, transport=transport).create_qp()
        return caller.connect(listener.service, key=7)

    fails(call("ud"), "peer_qp_failed", "512")
    with trapped(b, "RTS"):
        first = call("tcp")
        wait_until(lambda: "accepting" in str(rows(server, "list")), "the accept")
        await_count(server, 2)
        with b.drop(TCP):
            first.close()
            fails(call("ud"), "peer_qp_failed", "512")

    call("tcp").ready().ping()


def test_the_qps_that_a_mesh_takes_are_not_replaced(plain_daemons, a, b):
    apps = with_pool(a, 3), with_pool(b, 3)
    for rank, app in enumerate(apps):
        app.call("mesh_open", rank=rank, hosts=f"{a.ip} {b.ip}")

    for app, other in zip(apps, (b, a)):
        app.call("mesh_wait")
        app.resolve(other.ip).create_qp(pool=True)
        wait_until(lambda: state(app)[1] > 3, "the refill")
        await_count(app, 2)
        app.process.wait_until_asleep()
        assert state(app) == (2, 4, 0)


def test_a_uc_caller_gets_a_uc_qp_from_a_pool_that_names_no_type(plain_daemons, a, b):
    listener = with_pool(b, 1).listen(pool=True)
    Puppet(a).resolve(b.ip).create_qp(type="uc").connect(listener.service).ready().ping()
    assert listener.accepted().qp.type == "uc"


@pytest.mark.soft_roce
def test_a_pool_outlives_its_daemon_and_a_change_of_address(plain_daemons, a, b):
    client, server = with_pool(a, 4), with_pool(b, 4)
    listener = server.listen(pool=True)

    for daemon in plain_daemons:
        daemon.kill(), daemon.start()
    wait_for_status(server, listeners=1), wait_for_status(client, listeners=0)
    with a.address("192.0.2.11/24"), b.address("192.0.2.12/24"):
        for app in (client, server):
            app.expect("device_changed")
            wait_until(lambda: state(app) == (4, 4, 0), "the same QPs")
        dial_warm(client, listener, "192.0.2.12").ready().ping()

    for app in (client, server):
        assert_nothing_leaks(app)


@pytest.mark.guests_only("the model's ports do not follow a link's state")
def test_qps_that_a_link_has_taken_down_are_replaced(rails, a, b):
    client, listener = start_on_rails(a, b, "tcp")
    client.call("pool_open", count=3, device="rxe1")

    with a.changed("ip link set lab1 down", "ip link set lab1 up"):
        wait_until(lambda: state(client)[2] >= 3, "the dead QPs to go")
    wait_until(lambda: "dead" not in a.run(f"qplink paths {RAIL_B}").stdout, "the rail's return")
    await_count(client, 3)

    caller = dial_warm(client, listener, RAIL_B)
    listener.request().accept()
    caller.ready().ping()
    assert_nothing_leaks(client)


@pytest.mark.soft_roce
def test_a_pool_lets_its_device_go_and_fills_again_on_the_next(plain_daemons, a, b):
    client = with_pool(a, 3, bare=True)

    with a.without_device():
        client.expect("device_removed")
        assert state(client)[0] == 0
    client.expect("device_added")

    wait_until(lambda: "::ffff:" in str(rows(client, "devices")), "the GID")
    client.resolve(b.ip).call("take_bare_qp")
    await_count(client, 3)


def test_a_pool_with_the_applications_objects_ends_with_their_device(plain_daemons, a, b):
    client = with_pool(a, 3)

    with a.without_device():
        client.expect("device_removed")
        wait_until(lambda: state(client) == (0, 3, 3), "the QPs to go")
    client.expect("device_added")

    with pytest.raises(Failure, match="device_removed: the pool's verbs objects"):
        client.resolve(b.ip).create_qp(pool=True)


@pytest.mark.guests_only("needs a limit on locked memory")
def test_a_pool_beyond_the_limit_on_locked_memory_says_so_and_leaves_nothing(plain_daemons, a):
    client = Puppet(a)
    a.run(f"prlimit --pid {client.process.pid} --memlock=1048576")

    with pytest.raises(Failure, match=r"a pool of 100 QPs stopped at \d+: .*ulimit -l"):
        client.call("pool_open", count=100, memory=32768)

    _, prepared, released = state(client)
    assert 0 < prepared == released < 100
    client.call("pool_open", count=8, memory=32768)


@pytest.mark.guests_only("needs a limit on locked memory")
def test_a_refill_leaves_the_locked_memory_to_the_connections(plain_daemons, a, b):
    server = Puppet(b)
    b.run(f"prlimit --pid {server.process.pid} --memlock=2097152")
    server.call("pool_open", count=16, memory=32768)

    assert Puppet(a).connect_many(server.listen(pool=True), 20) == {"ready": 20}


def test_serve_says_why_it_cannot_make_its_qps_ahead(plain_daemons, b):
    with b.intercept("create_qp", errno.ENOMEM):
        assert "a pool of 5 QPs stopped at 0" in b.run("qplink serve x --warm 5", status=1).stderr


def test_a_pool_refuses_what_it_cannot_be(rails, a, b):
    a.daemon()
    client = Puppet(a)
    for options, words in (
        ({"count": 1, "device": "x9"}, "does not see the RDMA device x9"),
        ({"count": 1_000_001, "device": "rxe0"}, "at most 1000000"),
    ):
        with pytest.raises(Failure, match=words):
            client.call("pool_open", bare=True, **options)


def test_a_connection_on_another_rail_gets_a_cold_qp(rails, a, b):
    client, _ = start_on_rails(a, b, "tcp")
    client.call("pool_open", count=1, bare=True, device="rxe0")
    client.resolve(RAIL_B).call("take_bare_qp")
    assert state(client)[0] == 1


@pytest.mark.soft_roce
def test_serve_and_bench_fill_their_pools_first(plain_daemons, a, b, transport):
    b.start("qplink serve x --warm 20 --quiet --json").expect("listening")
    done = a.run(f"qplink bench {b.ip} x --warm 20 --connections 30 --transport {transport} --json")
    done.expect("bench", connections=30, failed=0, warm=20)
