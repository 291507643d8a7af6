# SPDX-License-Identifier: BSD-2-Clause
"""qplink on host a, against the real uDAPL on host b, which runs no qplinkd."""

import pytest

from lab import ROCE, wait_until
from support import Puppet, rows, status, wait_for_status, wait_until_empty
from support.udapl import (
    QUALIFIER,
    count_sockets,
    daemon_with_lids,
    reserve_port,
    start_udapl,
    ucm_address,
    with_lids,
)

SIDE_CHANNEL = 15828
SEND_SLOTS = 64  # of a service QP
SIZE, WRITES = 3000, 2  # three packets to a message
THEIR_DATA = "from uDAPL".ljust(68, ".")  # as much as a message takes

both = pytest.mark.parametrize("transport", ["scm", "ucm"])
either_role = pytest.mark.parametrize("udapl_is", ["client", "server"])


@pytest.fixture(autouse=True)
def daemon(a, pair):
    pair.each(reserve_port)
    return daemon_with_lids(a)


def start_pair(a, b, program, options, transport, udapl_is, count, **env):
    """Starts one of uDAPL's test programs and its partner, the server first."""
    theirs = ["stdbuf", "-oL", program, "-P", f"rxe-{transport}", *options]
    ours = ["dtest-partner", program, transport, SIZE, count]
    if udapl_is == "server":
        udapl = start_udapl(b, transport, [*theirs, "-s"], **env)
        b.wait_for_port(SIDE_CHANNEL)
        return a.start([*ours, b.ip], user="alice"), udapl
    partner = a.start(ours, user="alice")
    partner.expect("listening")
    return partner, start_udapl(b, transport, [*theirs, "-h", a.ip], **env)


@both
@either_role
def test_dtest_passes_and_rule_2_clamps_to_its_depth(a, b, transport, udapl_is):
    options = ["-b", SIZE, "-B", WRITES]
    partner, dtest = start_pair(a, b, "dtest", options, transport, udapl_is, WRITES)

    partner.expect("connected", asked_rd_out=16, rd_out=4, mtu=1024)
    assert f"{udapl_is} RDMA write" in partner.expect("written")["text"]
    assert f"{udapl_is} RDMA read" in partner.expect("read")["text"]
    partner.expect("done", reason="peer_closed" if udapl_is == "client" else "closed")
    assert partner.wait() == 0
    dtest.expect_line("written by qplink")
    dtest.expect_line("PASSED")


def run_dtestcm(a, b, transport, udapl_is, count, **env):
    options = ["-w", "-c", count]
    partner, dtestcm = start_pair(a, b, "dtestcm", options, transport, udapl_is, count, **env)
    partner.expect("connected", count=count, timeout=60)
    if udapl_is == "server":
        dtestcm.expect_line(rf"ALL {count} CONNECTED")
        partner.send("disconnect")
    elif "LD_PRELOAD" in env:
        dtestcm.send("disconnect")
    partner.expect("done", ended=count, timeout=60)
    assert partner.wait() == 0
    dtestcm.expect_line("Connection Test Complete")
    wait_until_empty(a)


@both
@either_role
def test_dtestcm_makes_1000_connections_and_leaves_nothing(a, b, daemon, transport, udapl_is):
    sockets = count_sockets(daemon)
    run_dtestcm(a, b, transport, udapl_is, 1000)
    wait_for_status(a, time_wait=0, peers=0)
    wait_until(lambda: count_sockets(daemon) <= sockets, "the daemon to close its sockets")


@either_role
def test_ucm_passes_with_5_percent_loss(a, b, udapl_is):
    # By default uDAPL sends a DREQ only twice, and both copies would be lost now and then.
    patience = {"DAPL_UCM_DREQ_RETRY": 10, "DAPL_UCM_REP_TIME": 200, "DAPL_UCM_RTU_TIME": 200}
    # While it waits for a DREP it takes a repeated REP for one, and never repeats a lost DREQ.
    # So, as our client does, it must leave its disconnects until the server has every RTU.
    if udapl_is == "client":
        patience["LD_PRELOAD"] = b.library("held-disconnect.so")
    with a.netem("loss 5%"), b.netem("loss 5%"):
        run_dtestcm(a, b, "ucm", udapl_is, 100, **patience)


@pytest.fixture
def app(a):
    return Puppet(a)


def dat_peer(b, transport, action, qualifier=QUALIFIER):
    command = ["dat-peer", f"rxe-{transport}", qualifier, THEIR_DATA, action]
    return start_udapl(b, transport, command)


def udapl_calls(app, b, transport, **options):
    """Returns our listener, and the uDAPL program that calls it."""
    listener = app.listen(QUALIFIER, udapl=True)
    address = app.host.ip if transport == "scm" else ucm_address(app)
    return listener, dat_peer(b, transport, address, **options)


def udapl_listens(app, b, transport, decision="accept"):
    """Returns our end with a QP, not yet connected, and the uDAPL program."""
    peer = dat_peer(b, transport, decision)
    address = peer.expect("listening")["ucm_address"]
    return (
        app.resolve(b.ip if transport == "scm" else address, transport=transport).create_qp(),
        peer,
    )


def establish(app, b, transport, udapl_is, **options):
    """Returns our end and the uDAPL program, and what that said on being connected."""
    if udapl_is == "client":
        listener, peer = udapl_calls(app, b, transport)
        conn = listener.request().accept(**options)
    else:
        conn, peer = udapl_listens(app, b, transport)
        conn.connect(QUALIFIER, **options)
    return conn.ready(), peer, peer.expect("established")


@both
@either_role
def test_depth_of_1_and_our_disconnect_reach_udapl(app, b, transport, udapl_is):
    conn, peer, established = establish(app, b, transport, udapl_is, rd_in=1)
    # A ucm client reads as deep as it likes, so we must serve what it has announced.
    depth = 4 if (transport, udapl_is) == ("ucm", "client") else 1
    assert (established["rd_out"], conn.qp.max_dest_rd_atomic) == (depth, depth)
    info = conn.info
    assert (info.transport, info.gid_index, info.data) == (transport, 0, THEIR_DATA.encode())

    conn.disconnect().expect("disconnected", reason="closed")
    conn.expect("flushed")
    peer.expect("disconnected")


@both
@either_role
def test_udapls_disconnect_flushes_our_qp(app, b, transport, udapl_is):
    conn, peer, _ = establish(app, b, transport, udapl_is)
    peer.send("disconnect")
    conn.expect("disconnected", reason="peer_closed")
    conn.expect("flushed")
    peer.expect("disconnected")


@both
def test_our_reject_brings_its_data(app, b, transport):
    listener, peer = udapl_calls(app, b, transport)
    listener.request().reject(b"not today")
    assert bytes.fromhex(peer.expect("peer_rejected")["data"]).startswith(b"not today")


@both
def test_udapls_reject_brings_its_data(app, b, transport):
    conn, peer = udapl_listens(app, b, transport, "reject")
    conn.connect(QUALIFIER, data=bytes(range(68))).expect("failed", reason="rejected")
    peer.expect("request", data=bytes(range(68)).hex())
    assert conn.info.data == THEIR_DATA.encode()


@both
def test_no_listener_is_reported_in_both_directions(app, b, daemon, transport):
    conn, _ = udapl_listens(app, b, transport)
    assert "qualifier" in conn.connect("4000").expect("failed", reason="no_service")["message"]

    # A listener that has not opted in is none.
    app.listen("4000")
    _, caller = udapl_calls(app, b, transport, qualifier=4000)
    caller.expect("non_peer_rejected")
    if transport == "ucm":
        daemon.expect_line(r'refusing a request for "4000" from lid/2/\d+: nothing here listens')


@either_role
def test_scm_notices_that_udapl_was_killed(app, b, udapl_is):
    conn, peer, _ = establish(app, b, "scm", udapl_is)
    peer.kill()
    conn.expect("disconnected", reason="peer_died")
    conn.expect("flushed")


@either_role
def test_scm_tells_udapl_that_we_were_killed(a, app, b, udapl_is):
    _, peer, _ = establish(app, b, "scm", udapl_is)
    app.kill()
    peer.expect("disconnected")
    wait_until_empty(a)


def ucm_op(number):
    """Matches a ucm message: its version and operation follow the UDP, BTH and DETH headers."""
    return f"{ROCE} @th,224,32 {9 << 16 | number}"


REP, RTU = ucm_op(2), ucm_op(5)


def wait_for_resends(app):
    before = status(app)["messages_resent"]
    wait_until(lambda: status(app)["messages_resent"] > before, "a message to be sent again")


def test_ucm_repeats_its_rep_with_the_data(app, b):
    with b.drop(REP):
        listener, peer = udapl_calls(app, b, "ucm")
        conn = listener.request().accept(data=b"accepted")
        wait_for_resends(app)
    assert bytes.fromhex(peer.expect("established")["data"]).startswith(b"accepted")
    assert conn.ready().info.data == THEIR_DATA.encode()


def test_ucm_absorbs_repeated_requests_and_listens_on_after_a_reject(app):
    """Both ends are qplink: an idle uDAPL client sleeps through the time to ask again."""
    listener = app.listen(QUALIFIER, udapl=True)
    first, second = (app.resolve(ucm_address(app), transport="ucm").create_qp() for _ in range(2))
    first.connect(QUALIFIER)
    request = listener.request()
    wait_for_resends(app)
    request.reject()
    first.expect("failed", reason="rejected")
    second.connect(QUALIFIER)
    listener.request().accept().ready()
    second.ready().ping()
    assert app.totals()["request"] == 2


def test_each_call_keeps_to_the_device_that_it_names(a, b):
    with a.second_device("198.51.100.1/24"):
        app = Puppet(a)
        wait_until(lambda: len(rows(app, "devices")) == 2, "the daemon to see the device")
        listener = app.listen(QUALIFIER, udapl=True, device="rxe1")
        dat_peer(b, "ucm", ucm_address(app)).expect("non_peer_rejected")
        assert app.totals()["request"] == 0

        for device, listener in (("rxe1", listener), ("rxe0", app.listen("4000", udapl=True))):
            caller = app.resolve(a.ip, transport="scm", device=device).create_qp()
            caller.connect(listener.service)
            acceptor = listener.request().accept().ready()
            assert (caller.ready().info.device, acceptor.info.device) == (device, device)


def test_ucm_server_that_missed_our_rtu_still_hears_of_the_end(app, b):
    conn, peer = udapl_listens(app, b, "ucm")
    with b.drop(RTU):
        conn.connect(QUALIFIER).ready()
    conn.disconnect()
    peer.expect("established")
    peer.expect("disconnected")


def test_restart_ends_scm_and_leaves_ucm_alone(a, app, b, daemon):
    over_ucm, _, _ = establish(app, b, "ucm", "server")
    over_scm, peer, _ = establish(app, b, "scm", "client")
    daemon.restart()
    over_scm.expect("disconnected", reason="daemon_restarted")
    peer.expect("disconnected")
    wait_for_status(a, listeners=1)
    assert over_ucm.info.state == "ready"
    dat_peer(b, "scm", a.ip)
    app.expect("request")


def test_one_listener_is_reached_in_every_way(a, b):
    server = a.start(["qplink", "serve", QUALIFIER, "--udapl", "--json"], user="bob")
    server.expect("listening", udapl=True)
    with b.daemon(env=with_lids(b)):
        for transport, address in [("tcp", a.ip), ("scm", a.ip), ("ucm", ucm_address(a))]:
            b.run(["qplink", "ping", address, QUALIFIER, "--transport", transport], user="alice")
            server.expect("connected", transport=transport)
            server.expect("disconnected", reason="peer_closed")


def test_ucm_waits_for_room_in_its_send_queue(a):
    """A death ends all connections in one pass. Nothing is sent twice, so no DREQ may be lost."""
    count = 2 * SEND_SLOTS
    a.daemon({f"ud.retry_{name}": "1min" for name in ("min", "initial", "max")}, env=with_lids(a))
    client, server = Puppet(a, transport="ucm"), Puppet(a, "bob")
    server.serve(QUALIFIER, udapl=True)
    client.start_many(ucm_address(client), QUALIFIER, count, window=16)
    assert client.outcomes() == {"ready": count}

    client.kill()

    wait_until(lambda: server.totals()["disconnected"] == count, "every DREQ")
    wait_until_empty(server, listeners=1)
    assert status(server)["messages_resent"] == 0
