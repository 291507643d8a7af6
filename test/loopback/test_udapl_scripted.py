# SPDX-License-Identifier: BSD-2-Clause
"""scm against a scripted peer, for what today's uDAPL never does. All of it runs on host a."""

import json
import signal
import struct
from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from lab import CHECKOUT, wait_until
from support import Failure, Puppet, rows, wait_until_empty
from support.udapl import QUALIFIER, TCP_PORT, count_dials, count_sockets, reserve_port

REQ, REP, REJ_USER, REJ_CM = 1, 2, 3, 4
RTU, MARKER = bytes.fromhex("00090005"), bytes.fromhex("0000dead")
RC, UD = 2, 4
GID = "fe80::5054:ff:fe00:2"  # host b's first
HEADER = struct.Struct(">HH12xH10xB3xB3x4xI16s3xB84x")
SETTINGS = {"network.greeting_timeout": "1min", "limits.greetings": 4}


def message(op, data=b"", version=9, rd_in=2, mtu=3, qp_type=RC, long=None):
    long = version < 8 if long is None else long
    header = HEADER.pack(version, op, len(data), rd_in, mtu, 0x77, ip_address(GID).packed, qp_type)
    return header + (data[:2].ljust(2, b"\0") if long else b"") + data


class Sockets:
    """Each function of programs/udapl/sockets.py, as a method."""

    def __init__(self, host):
        self.ip = host.ip
        script = f"{CHECKOUT}/test/harness/programs/udapl/sockets.py"
        self.process = host.start(["python3", "-IS", script])

    def __getattr__(self, name):
        def call(*arguments):
            self.process.send(json.dumps([name, *arguments], default=bytes.hex))
            return self.process.expect(name)["result"]

        return call

    def call_us(self, *pieces):
        socket = self.dial(self.ip, TCP_PORT)
        self.send(socket, pieces)
        return socket

    def read_bytes(self, socket):
        return bytes.fromhex(self.read(socket))

    def read_message(self, socket):
        """A message must come whole in one read. `header` is its header's length."""
        raw = self.read_bytes(socket)
        version, op, size, rd_in, mtu, _, _, qp_type = HEADER.unpack_from(raw)
        fields = {"version": version, "op": op, "rd_in": rd_in, "mtu": mtu, "qp_type": qp_type}
        return SimpleNamespace(**fields, header=len(raw) - size, data=raw[len(raw) - size :])


@pytest.fixture(scope="module")
def actors(a):
    reserve_port(a)
    with a.daemon(SETTINGS) as daemon:
        yield daemon, Puppet(a, transport="scm"), Sockets(a)


@pytest.fixture
def peer(actors):
    yield actors[2]
    actors[2].close_all()


@pytest.fixture
def app(actors):
    yield actors[1]
    actors[1].reset()
    # Once the daemon has answered this, it has closed the listeners' ports too.
    rows(actors[1], "status")


@pytest.fixture
def listener(app):
    return app.listen(QUALIFIER, udapl=True)


def call_peer(app, **options):
    return app.resolve(app.host.ip).create_qp().connect(QUALIFIER, **options)


def accept_peer(peer, listener):
    """Returns the peer's socket and our end, with only the RTU still to come."""
    socket = peer.call_us(message(REQ))
    conn = listener.request().accept()
    assert peer.read_message(socket).op == REP
    return socket, conn


def refusal(step, *arguments, **options):
    with pytest.raises(Failure) as caught:
        step(*arguments, **options)
    return caught.value


# The header's length, our rd_out against an rd_in of 2, and the MTU against a byte that says 256.
VERSIONS = pytest.mark.parametrize(
    "version, header, rd_out, mtu",
    [(6, 150, 16, 1024), (7, 150, 2, 1024), (8, 148, 2, 1024), (9, 148, 2, 256), (12, 148, 2, 256)],
)


@pytest.mark.soft_roce
@VERSIONS
def test_client_of_each_version(peer, listener, version, header, rd_out, mtu):
    socket = peer.call_us(message(REQ, b"hello", version, mtu=1))
    conn = listener.request().accept(data=b"welcome", rd_in=1, rd_out=16)
    reply = peer.read_message(socket)
    assert (reply.version, reply.op, reply.header, reply.data) == (9, REP, header, b"welcome")
    assert (reply.rd_in, 128 << reply.mtu) == (1, mtu)
    peer.send(socket, [struct.pack(">HH", version, 5)])
    qp = conn.ready().qp
    assert (qp.max_rd_atomic, qp.mtu, conn.info.data) == (rd_out, mtu, b"hello")


@pytest.mark.soft_roce
@VERSIONS
def test_server_of_each_version(peer, app, version, header, rd_out, mtu):
    port = peer.listen(TCP_PORT)
    conn = call_peer(app, data=b"hello", rd_in=1, rd_out=16)
    socket = peer.accept(port)
    request = peer.read_message(socket)
    if request.header != header:
        # An old server hangs up on what it finds too short.
        peer.close(socket)
        socket = peer.accept(port)
        request = peer.read_message(socket)
    assert (request.version, request.header, request.rd_in) == (9, header, 1)
    assert request.data == b"hello"
    peer.send(socket, [message(REP, b"welcome", version, mtu=1)])
    assert peer.read_bytes(socket) == RTU
    qp = conn.ready().qp
    assert (qp.max_rd_atomic, qp.mtu, conn.info.data) == (rd_out, mtu, b"welcome")
    conn.disconnect()
    assert (peer.read_bytes(socket), peer.read_bytes(socket)) == (MARKER, b"")


def test_second_attempt_has_a_long_header_and_gets_a_short_one(peer, listener):
    socket = peer.call_us(message(REQ, b"hello", long=True))
    conn = listener.request()
    assert conn.info.data == b"hello"
    conn.reject(b"no")
    reply = peer.read_message(socket)
    assert (reply.op, reply.header, reply.data) == (REJ_USER, 148, b"no")


def test_messages_may_come_in_pieces_or_together(peer, listener):
    request = message(REQ, b"hello")
    socket = peer.call_us()
    for piece in (request[:1], request[1:100], request[100:148], request[148:150], request[150:]):
        peer.send(socket, [piece])
    conn = listener.request().accept()
    assert peer.read_message(socket).op == REP
    peer.send(socket, [RTU[:3]])
    peer.send(socket, [RTU[3:] + MARKER])
    conn.ready().expect("disconnected", reason="peer_closed")
    assert conn.info.data == b"hello"


def test_crossed_disconnects_give_one_event(peer, app, listener):
    socket, conn = accept_peer(peer, listener)
    peer.send(socket, [RTU])
    conn.ready()
    pending = app.begin("disconnect", conn=conn.id)
    peer.send(socket, [MARKER])
    app.finish(pending)
    conn.expect("disconnected")
    wait_until_empty(app, listeners=1)
    assert app.totals()["disconnected"] == 1


def test_closing_a_ready_connection_disconnects_it(peer, app, listener):
    socket, conn = accept_peer(peer, listener)
    peer.send(socket, [RTU])
    conn.ready().close()
    assert (peer.read_bytes(socket), peer.read_bytes(socket)) == (MARKER, b"")
    wait_until_empty(app, listeners=1)


def test_socket_stays_open_for_an_rtu_that_is_due(a, peer, listener):
    socket, conn = accept_peer(peer, listener)
    conn.disconnect()
    assert peer.read_bytes(socket) == MARKER
    assert "ESTAB" in a.run(f"ss -tnH sport = {TCP_PORT}").stdout
    peer.send(socket, [RTU])
    assert peer.read_bytes(socket) == b""


def test_client_that_gives_up_cancels_its_request(peer, listener):
    socket = peer.call_us(message(REQ))
    conn = listener.request()
    peer.close(socket)
    conn.expect("failed", reason="cancelled")


def test_what_the_application_has_not_rejected_gets_rej_cm(actors, peer, listener):
    reply = peer.read_message(peer.call_us(message(REQ, qp_type=UD)))
    assert (reply.op, reply.qp_type) == (REJ_CM, UD)
    actors[0].expect_line(f'request for "{QUALIFIER}" from {peer.ip}: uDAPL has a UD endpoint')

    socket = peer.call_us(message(REQ))
    listener.request().accept(min_rd_out=4).expect("failed", reason="depth_too_low")
    assert peer.read_message(socket).op == REJ_CM


def test_closing_listener_refuses_its_queue_with_rej_cm(peer, app):
    listener = app.listen(QUALIFIER, udapl=True, backlog=1)
    peer.call_us(message(REQ))
    listener.request()
    queued = peer.call_us(message(REQ))
    wait_until(lambda: len(rows(app, "list")) == 3, "the second request")
    listener.close()
    assert peer.read_message(queued).op == REJ_CM


def test_rubbish_and_silence_cost_only_their_own_sockets(actors, peer, listener):
    before = count_sockets(actors[0])
    for rubbish in (b"GET / HTTP/1.0\r\n", message(REQ, version=5), message(REQ, bytes(69)), RTU):
        assert peer.read_bytes(peer.call_us(rubbish)) == b""
    stalled = [peer.call_us(message(REQ)[:size]) for size in range(0, 140, 14)]
    peer.call_us(message(REQ))
    listener.request().reject()
    assert count_sockets(actors[0]) <= before + SETTINGS["limits.greetings"]
    assert peer.read_bytes(stalled[0]) == b""


def test_no_socket_that_ends_or_piles_up_makes_the_daemon_spin(actors, peer, app, listener):
    daemon = actors[0]
    before = count_sockets(daemon)
    chatty, leaving = peer.call_us(message(REQ)), peer.call_us(message(REQ))
    ended = [listener.request(), listener.request()]
    (marked, _), (reset, _), (lingering, ours) = accepted = [
        accept_peer(peer, listener) for _ in range(3)
    ]
    for socket, conn in accepted[:2]:
        peer.send(socket, [RTU])
        conn.ready()
    ours.disconnect()
    assert peer.read_bytes(lingering) == MARKER

    daemon.signal(signal.SIGSTOP)
    peer.send(chatty, [b"more"])
    peer.send(marked, [MARKER])
    peer.reset(reset)
    for socket in (leaving, marked, lingering, *(peer.call_us(bytes(n)) for n in range(40))):
        peer.close(socket)
    daemon.signal(signal.SIGCONT)

    # The application closes nothing, so only the daemon can have let go of the sockets.
    for conn in ended:
        conn.expect("failed", reason="cancelled")
    accepted[0][1].expect("disconnected", reason="peer_closed")
    accepted[1][1].expect("disconnected", reason="peer_died")
    wait_until(lambda: count_sockets(daemon) <= before, "the daemon to close its sockets")
    daemon.wait_until_asleep()


def test_caller_dials_again_after_a_reset_but_not_for_ever(peer, app):
    port = peer.listen(TCP_PORT)
    for resets, reason in ((4, "busy"), (5, "peer_died")):
        conn = call_peer(app)
        for _ in range(resets):
            socket = peer.accept(port)
            assert peer.read_message(socket).header == 148
            peer.reset(socket)
        if reason == "busy":
            peer.send(peer.accept(port), [message(REJ_CM)])
        conn.expect("failed", reason=reason)


def test_each_qualifier_has_its_own_port_on_every_address(app):
    listeners = [app.listen(service, udapl=True) for service in ("4001", "4002")]
    for listener, host in zip(listeners, (app.host.ip, "localhost")):
        app.resolve(host).create_qp().connect(listener.service, data=listener.service.encode())
    for listener in listeners:
        assert listener.request().accept().ready().info.data == listener.service.encode()


def test_stalled_server_meets_the_deadline_and_loses_its_socket(peer, app):
    port = peer.listen(TCP_PORT)
    conn = call_peer(app, timeout_ms=700)
    socket = peer.accept(port)
    peer.read_message(socket)
    peer.send(socket, [message(REP)[:100]])
    conn.expect("failed", reason="timed_out")
    assert peer.read_bytes(socket) == b""


def test_server_that_speaks_something_else_is_named(peer, app):
    port = peer.listen(TCP_PORT)
    conn = call_peer(app)
    peer.send(peer.accept(port), [b"SSH-2.0\r\n"])
    assert "does not speak scm" in conn.expect("failed", reason="protocol_error")["message"]


def test_bad_arguments_fail_before_anything_is_sent(a, peer, app):
    port = peer.listen(TCP_PORT)
    conn = app.resolve(a.ip).create_qp()
    assert "at most 68" in refusal(conn.connect, QUALIFIER, data=bytes(69)).message
    for service, kind, words in [
        ("storage", "rc", "qualifier"),
        ("045248", "rc", "qualifier"),
        ("64536", "rc", "port 0"),
        (QUALIFIER, "uc", "RC QPs only"),
    ]:
        failed = app.resolve(a.ip).create_qp(type=kind).connect(service).expect("failed")
        assert failed["reason"] == "invalid" and words in failed["message"]
        assert "before anything was sent" in failed["message"]
    assert "IPv4" in refusal(app.resolve, a.ip6).message
    assert "host alone" in refusal(app.resolve, f"{a.ip}:7620").message
    assert "lid/LID/QPN" in refusal(app.resolve, a.ip, transport="ucm").message
    assert "qualifier" in refusal(app.listen, "storage", udapl=True).message
    taken = refusal(app.listen, QUALIFIER, udapl=True)
    assert taken.reason == "service_taken" and f"TCP port {TCP_PORT}" in taken.message

    # The first socket to arrive is this one's.
    conn.connect(QUALIFIER, data=b"the first")
    assert peer.read_message(peer.accept(port)).data == b"the first"


def test_too_much_data_in_an_answer_leaves_the_request_open(peer, listener):
    socket = peer.call_us(message(REQ))
    conn = listener.request()
    assert "at most 68" in refusal(conn.accept, data=bytes(69)).message
    assert "at most 68" in refusal(conn.reject, bytes(69)).message
    conn.reject(bytes(68))
    reply = peer.read_message(socket)
    assert (reply.op, reply.data) == (REJ_USER, bytes(68))


def test_port_without_a_lid_has_no_ucm(app, listener):
    assert "ucm_address" not in rows(app, "devices")[0]
    assert "LID" in refusal(app.resolve, "lid/2/17", transport="ucm").message


def second_daemon(a, settings):
    daemon = a.daemon({"network.port": 7621, **settings}, socket="/run/qplink/two.sock")
    return Puppet(a, transport="scm", env=daemon.env)


def test_silent_socket_is_closed_at_its_deadline(a, peer):
    second_daemon(a, {"network.greeting_timeout": "100ms"}).listen(QUALIFIER, udapl=True)
    assert peer.read_bytes(peer.call_us()) == b""


def test_dials_that_are_refused_or_time_out_run_out(a, b):
    app = second_daemon(a, {"network.greeting_timeout": "100ms"})
    before = count_dials(a)
    call_peer(app).expect("failed", reason="no_service")
    assert count_dials(a) == before + 5
    with b.drop(f"tcp dport {TCP_PORT}"):
        conn = app.resolve(b.ip).create_qp().connect(QUALIFIER, timeout_ms=60000)
        conn.expect("failed", reason="unreachable")
    assert count_dials(a) == before + 10


def test_security_allow_applies_in_both_directions(a, peer):
    app = second_daemon(a, {"security.allow": "198.51.100.0/24"})
    app.listen(QUALIFIER, udapl=True)
    assert peer.read_message(peer.call_us(message(REQ))).op == REJ_CM
    assert "security.allow" in call_peer(app).expect("failed", reason="denied")["message"]
    assert app.totals()["request"] == 0


@pytest.mark.parametrize("allowed", [False, True])
def test_cluster_key_shuts_udapl_out_unless_it_is_allowed(a, peer, allowed):
    key = f"/tmp/udapl-{allowed}.key"
    a.run(["qplink", "keygen", key], user="qplink")
    a.defer(lambda: a.remove(key))
    app = second_daemon(a, {"security.key_file": key, "security.allow_udapl": allowed})
    if allowed:
        listener = app.listen(QUALIFIER, udapl=True)
        peer.call_us(message(REQ))
        assert not listener.request().info.authenticated
    else:
        assert "allow_udapl" in refusal(app.listen, QUALIFIER, udapl=True).message
        assert "allow_udapl" in call_peer(app).expect("failed", reason="denied")["message"]
