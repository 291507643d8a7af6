# SPDX-License-Identifier: BSD-2-Clause
"""Which hosts a daemon talks to: the cluster key, the allow-list and fabric addresses."""

import re
import signal
from functools import partial

import pytest

from lab import TCP, USERS, together, wait_until
from support import Failure, Puppet, connect, fabric_address, rows, status, wait_for_status

OLD, NEW = "0000aaaa", "0000bbbb"
FAULT = "/tmp/fault"
CHANNEL_BYTES = "tcp flags & psh == psh"


def key_file(*ids, secret=None):
    return "qplink-keys 1\n" + "".join(f"key {id_} {(secret or id_) * 8}\n" for id_ in ids)


class Node:
    """A daemon that is reconfigured by reload, and an application for each transport."""

    def __init__(self, host):
        self.host = host
        self.ip = host.ip
        host.write("/tmp/qplinkd.conf", "")
        host.write("/tmp/key", "", mode=0o600, user="qplink")
        host.write(FAULT, "")
        env = {"LD_PRELOAD": host.library("faulty-fabric.so"), "FAULTY_FABRIC": FAULT}
        self.daemon = host.daemon(args=["-c", "/tmp/qplinkd.conf"], env=env)
        self.app = Puppet(host)

    def reload(self, outcome="settings reloaded"):
        self.daemon.skip_output()
        self.daemon.signal(signal.SIGHUP)
        assert self.daemon.expect_line("settings reloaded|reload failed")[0] == outcome

    def configure(self, *ids, secret=None, extra=""):
        self.host.store("/tmp/key", key_file(*ids, secret=secret))
        key = "key_file = /tmp/key" if ids else ""
        self.host.store("/tmp/qplinkd.conf", f"[security]\n{key}\n{extra}\n")
        self.reload()

    def logs(self, words):
        """A refusal that repeats is logged only now and then, so any time will do."""
        wait_until(lambda: words in self.daemon.stderr, what=words)

    def counters(self):
        now = status(self.app)
        return {key: now[key] for key in now if re.match("refused_|datagrams_(alt|rep|unt)", key)}

    def risen(self, before):
        return {key for key, value in self.counters().items() if value > before[key]}

    def fails(self, address, reason, transport="tcp"):
        conn = self.app.resolve(address, transport=transport).create_qp().connect("any")
        return conn.expect("failed", reason=reason)["message"]

    def call(self, listener, transport, address=None):
        self.app.transport = transport
        caller, acceptor = connect(self.app, listener, address=address)
        caller.ping()
        return caller, acceptor


@pytest.fixture(scope="module")
def nodes(pair):
    return together(*(partial(Node, host) for host in pair))


@pytest.fixture
def left(nodes):
    yield nodes[0]
    nodes[0].app.reset()
    nodes[0].host.store(FAULT, "")


@pytest.fixture
def right(nodes):
    yield nodes[1]
    nodes[1].app.reset()


def test_fabric_addresses_need_leave_on_both_hosts(left, right):
    leave = "allow_fabric_addresses = yes"
    address, listener = fabric_address(right.app), right.app.listen()
    left.configure(OLD)
    right.configure(OLD)
    assert "security.allow_fabric_addresses on this host" in left.fails(address, "denied", "ud")

    left.configure(OLD, extra=leave)
    assert "allow_fabric_addresses on gid/" in left.fails(address, "denied", "ud")
    right.logs("allow_fabric_addresses on this host")
    right.configure(extra="allow = 198.51.100.0/24")
    assert "security.allow on gid/" in left.fails(address, "denied", "ud")
    counters = right.counters()
    assert counters["refused_fabric_address"] and counters["refused_address"]

    right.configure(OLD, extra=leave)
    assert not left.call(listener, "ud", address)[1].info.authenticated
    assert [peer["authenticated"] for peer in rows(right.app, "peers")] == [False]


def test_a_greeting_without_a_tag_cannot_speak_for_an_authenticated_peer(left, right):
    for node in (left, right):
        node.configure(OLD, extra="allow_fabric_addresses = yes")
    listener = right.app.listen()
    caller, acceptor = left.call(listener, "tcp")
    # The restart makes the left daemon forget whose fabric address that is.
    left.daemon.restart()
    left.call(listener, "ud")

    assert "call by IP address" in left.fails(fabric_address(right.app), "denied", "ud")

    (peer,) = rows(right.app, "peers")
    assert (peer["address"], peer["authenticated"]) == (f"{left.ip}:7620", True)
    assert left.call(listener, "ud")[1].info.authenticated
    caller.disconnect()
    acceptor.expect("disconnected", reason="peer_closed")


@pytest.mark.soft_roce
@pytest.mark.parametrize(
    ("ours", "theirs", "counter_here", "counter_there", "words"),
    [
        ([OLD], [NEW], "wrong_key", "wrong_key", f"{{a}} has key {OLD} and {{b}} has key {NEW}"),
        ([], [OLD], "no_key_here", "no_key_there", "{a} has no cluster key, but {b} requires"),
        ([OLD], [], "no_key_there", "no_key_here", "{b} has no cluster key, but {a} requires"),
    ],
    ids=["wrong_key", "caller_has_none", "listener_has_none"],
)
def test_both_hosts_say_who_lacks_what(
    left, right, ours, theirs, counter_here, counter_there, words
):
    left.configure(*ours)
    right.configure(*theirs)
    left.daemon.restart()  # or an earlier test's path would still be checked
    before = left.counters(), right.counters()

    for transport in ("tcp", "ud"):
        message = left.fails(right.ip, "auth_failed", transport)
        assert words.format(a="this host", b=right.ip) in message

    left.logs(words.format(a="this host", b=right.ip))
    right.logs(words.format(a=left.ip, b="this host"))
    assert left.risen(before[0]) == {f"refused_{counter_here}"}
    assert right.risen(before[1]) == {f"refused_{counter_there}"}


def test_knowing_a_keys_id_is_not_enough(left, right):
    left.configure(OLD, secret=NEW)
    right.configure(OLD)
    assert "but with another secret" in left.fails(right.ip, "auth_failed")


@pytest.mark.guests_only("needs several users")
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [([OLD, NEW], [NEW]), ([NEW, OLD], [NEW]), ([NEW], [OLD, NEW]), ([OLD, NEW], [NEW, OLD])],
)
def test_any_key_in_common_will_do(left, right, ours, theirs):
    for node, keys in ((left, ours), (right, theirs)):
        node.configure()
        node.configure(*keys)
    listener = right.app.listen()

    for transport in ("ud", "tcp"):
        request = left.call(listener, transport)[1].info
        assert (request.authenticated, request.peer_uid) == (1, USERS["alice"])
    assert "refus" not in right.daemon.stderr.rpartition("settings reloaded")[2]


def test_a_daemon_with_a_key_can_call_itself(left):
    left.configure(OLD)
    listener = left.app.listen()
    for transport in ("ud", "tcp"):
        assert left.call(listener, transport)[1].info.authenticated


@pytest.mark.soft_roce
@pytest.mark.parametrize(
    ("fault", "counter", "words"),
    [
        ("repeat", "replayed", "it has come before"),
        ("alter", "altered", "altered or forged"),
        ("strip", "untagged", "it has no tag"),
    ],
)
def test_a_spoilt_datagram_is_dropped_and_counted(left, right, fault, counter, words):
    left.configure(OLD)
    right.configure(OLD)
    listener, before = right.app.serve(), right.counters()
    left.app.transport = "ud"

    left.host.store(FAULT, fault)
    caller = left.app.dial(listener)
    right.daemon.expect_line(f"dropping a datagram .* in the name of {left.ip}.*{words}")
    assert right.risen(before) == {f"datagrams_{counter}"}
    assert fault == "repeat" or right.app.totals()["request"] == 0

    left.host.store(FAULT, "")
    caller.ready().ping()
    assert right.app.totals()["request"] == 1


def test_datagram_keys_outlive_their_channel(left, right):
    for node in (left, right):
        node.configure(OLD, extra="[network]\nidle_timeout = 500ms")
    listener = right.app.listen()
    left.call(listener, "tcp")[0].close()
    wait_until(lambda: status(right.app)["channels"] == 0)
    with right.host.drop(TCP):
        assert left.call(listener, "ud")[1].info.authenticated


@pytest.mark.soft_roce
def test_rotation_under_traffic_loses_nothing(left, right):
    nodes = (left, right)
    for node in nodes:
        node.configure(OLD)
    listeners = [node.app.serve() for node in nodes]
    held = [left.call(right.app.listen(), transport) for transport in ("tcp", "ud")]
    before = [node.counters() for node in nodes]
    left.app.start_traffic()

    for keys in ([OLD, NEW], [NEW]):
        for turn in nodes:
            left.app.start_many(right.ip, listeners[1].service, 40, window=4, transport="ud")
            right.app.start_many(left.ip, listeners[0].service, 40, window=4, transport="tcp")
            turn.configure(*keys)
            assert [node.app.outcomes() for node in nodes] == [{"ready": 40}] * 2

    assert left.app.sweep()["unanswered"] == 0
    for node, counters in zip(nodes, before):
        assert not node.app.totals().keys() & {"failed", "disconnected"}
        assert not node.risen(counters)
    for caller, acceptor in held:
        caller.disconnect()
        acceptor.expect("disconnected", reason="peer_closed")


def test_a_key_retired_during_a_greeting_fails_no_call(left, right):
    right.configure(OLD, NEW)
    left.configure()
    left.configure(OLD, NEW)
    listener = right.app.serve()

    with left.host.drop(CHANNEL_BYTES):
        caller = left.app.dial(listener)
        wait_for_status(right.app, greetings=1)
        right.configure(NEW)
    caller.ready().ping()


def test_a_daemon_that_is_dropped_before_it_greets_dials_again(left, right):
    right.configure(OLD, extra="[network]\ngreeting_timeout = 300ms")
    left.configure()
    left.configure(OLD)
    listener, dropped = right.app.serve(), status(right.app)["channels_dropped"]

    with right.host.drop(CHANNEL_BYTES):
        caller = left.app.dial(listener)
        wait_until(lambda: status(right.app)["channels_dropped"] > dropped)
        right.configure(OLD)
    caller.ready().ping()


def has_unacknowledged_bytes(host):
    sockets = host.run("ss -tnH state established sport = 7620").stdout.splitlines()
    return any(int(line.split()[1]) for line in sockets)


def test_strays_do_not_push_out_a_caller_that_has_shown_the_key(left, right):
    right.configure(OLD, extra="[limits]\ngreetings = 1")
    left.configure(OLD)
    # A daemon that had something left to say to the other would dial before the drop.
    for node in (left, right):
        wait_for_status(node.app, connections=0, handshakes=0, closing=0)
    left.daemon.restart()
    wait_for_status(right.app, channels=0, greetings=0)
    listener = right.app.serve()

    with left.host.drop(CHANNEL_BYTES):
        caller = left.app.dial(listener)
        dropped = wait_for_status(right.app, greetings=1)["channels_dropped"]
        wait_until(lambda: has_unacknowledged_bytes(right.host), "the answer to the caller's key")
        left.host.run(["bash", "-ec", f"exec 3<>/dev/tcp/{right.ip}/7620"])
        wait_for_status(right.app, channels_dropped=dropped + 1, greetings=1)
    caller.ready().ping()


@pytest.mark.parametrize("first", [[], [OLD]], ids=["key_added", "key_withdrawn"])
def test_a_reload_cuts_off_a_peer_but_not_its_connections(left, right, first):
    left.configure(*first)
    right.configure(*first)
    listener = right.app.listen()
    caller, acceptor = left.call(listener, "ud")
    assert acceptor.info.authenticated == bool(first)

    right.configure(NEW)
    for transport in ("tcp", "ud"):
        left.fails(right.ip, "auth_failed", transport)
    assert not any(peer["authenticated"] for peer in rows(right.app, "peers"))
    caller.ping()

    caller.disconnect()
    left.configure(NEW)
    acceptor.expect("disconnected", reason="peer_closed")


def test_a_bad_key_file_leaves_the_old_keys(left, right):
    left.configure(OLD)
    right.configure(OLD)
    right.host.store("/tmp/key", key_file(NEW)[:-9])
    right.reload("reload failed")
    right.daemon.expect_line("line 2 is not")
    left.configure()
    left.configure(OLD)
    assert left.call(right.app.listen(), "tcp")[1].info.authenticated


@pytest.mark.soft_roce
def test_the_allow_list_holds_both_ways(left, right):
    left.configure()
    right.configure()
    listener = right.app.listen()
    left.call(listener, "ud")
    before = right.counters()

    right.configure(extra="allow = 198.51.100.0/24")
    for transport in ("tcp", "ud"):
        message = left.fails(right.ip, "denied", transport)
        assert f"security.allow on {right.ip} does not include this host" in message
    words = f"security.allow on this host does not include {left.ip}"
    right.logs(words)
    assert words in right.fails(left.ip, "denied")
    assert right.risen(before) == {"refused_address"}

    right.configure(extra="allow = 192.0.2.0/24")
    left.call(listener, "tcp")


@pytest.mark.soft_roce
def test_requests_past_the_rate_are_told_busy(left, right):
    left.configure()
    right.configure(extra="[limits]\nrequest_rate = 2")
    listener = right.app.serve()
    # None may pass, if an earlier test has used up this second.
    outcomes = left.app.connect_many(listener, 40, transport="tcp")
    assert outcomes.keys() - {"ready"} == {"busy"}
    assert right.counters()["refused_request_rate"] == outcomes["busy"]
    wait_until(lambda: left.app.connect_many(listener, 1) == {"ready": 1})


@pytest.mark.soft_roce
def test_each_quota_is_named_in_its_refusal(left, right):
    left.configure(extra="[limits]\nuser_clients = 1\nuser_listeners = 1\nuser_connections = 1")
    right.configure()
    left.app.listen()
    with pytest.raises(Failure, match="quota.*limits.user_listeners = 1"):
        left.app.listen()
    caller, _ = left.call(right.app.listen(), "tcp")
    assert "limits.user_connections = 1" in left.fails(right.ip, "quota")
    assert "limits.user_clients = 1" in left.host.run("qplink list", user="alice", status=1).stderr

    caller.close()
    left.call(right.app.listen(), "tcp")


@pytest.mark.soft_roce
def test_only_a_systemd_credential_may_have_group_bits(a):
    path = a.write("/tmp/qplink.key", key_file(OLD), mode=0o440)
    assert "others can read" in a.run(f"qplinkd -o security.key_file={path}", status=1).stderr
    assert path in a.run("qplinkd -n", env={"CREDENTIALS_DIRECTORY": "/tmp"}).stdout
