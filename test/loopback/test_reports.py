# SPDX-License-Identifier: BSD-2-Clause
"""What the daemon tells of its work: list, failures, watch and metrics."""

import re
import signal
import subprocess

import pytest

from lab import CHECKOUT, USERS
from support import Failure, Puppet, connect, rows, status

MANUAL = (CHECKOUT / "doc/troubleshooting.md").read_text


@pytest.fixture(scope="module", autouse=True)
def daemons(a, b):
    with a.daemon({"limits.output": "16KiB"}) as first, b.daemon({"daemon.grace": "0s"}) as second:
        yield first, second


@pytest.fixture(scope="module")
def puppets(daemons, a, b):
    return Puppet(a, "alice"), Puppet(b, "bob")


@pytest.fixture
def alice(puppets):
    yield puppets[0]
    puppets[0].reset()


@pytest.fixture
def bob(puppets):
    yield puppets[1]
    puppets[1].reset()


def watch(host, user):
    watcher = host.start("qplink watch --json", user=user)
    assert watcher.expect("watching") == watcher.events[0]
    return watcher


def failures(host, user, service):
    return [row for row in rows(host, "failures", user=user) if row.get("service") == service]


def fail_many(puppet, host, service, count):
    puppet.start_many(host.ip, service, count, window=100)
    assert puppet.outcomes() == {"no_service": count}


def samples(text):
    lines = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in lines}


@pytest.mark.soft_roce
def test_list_has_both_depths_and_fits_a_terminal(a, b, alice, bob):
    caller, acceptor = connect(alice, bob.listen("store"), {"rd_out": 16}, {"rd_in": 2})
    (row,) = rows(a, "list", user="alice")
    assert (row["process"], row["pid"], row["state"]) == ("puppet", alice.process.pid, "ready")
    assert (row["qpn"], row["peer_qpn"]) == (caller.info.qpn, acceptor.info.qpn)
    assert (row["asked_rd_out"], row["rd_out"], row["mtu"]) == (16, 2, 1024)
    assert all(f"`{key}`" in MANUAL() for key in row)

    alice.resolve(b.ip).create_qp().connect("absent").expect("failed")
    script = "for topic in list peers devices failures; do qplink $topic; done"
    text = a.sh(script, env={"COLUMNS": 80}).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(rf"puppet +store +ready +{b.ip}\S* +{row['qpn']}>\d+ +\d+ +2/16 +1024", text)
    assert "check the name" in " ".join(text.split())


def test_a_query_takes_the_first_usable_address_as_a_connection_does(a, b):
    a.write("/etc/hosts", f"{b.ip6} both\n{b.ip} both\n")
    a.write("/etc/gai.conf", "precedence ::/0 40\nprecedence ::ffff:0:0/96 10\n")
    asker = Puppet(a, env={"RESOLV_MULTI": "on"})

    def choice(**options):
        return asker.call("query", topic="devices", host="both", **options)["rows"][0]

    assert choice()["gid"] == a.ip6
    assert "uDAPL" in choice(transport="scm")["why"], "scm can use only the second"


@pytest.mark.guests_only("needs several users")
def test_a_storm_is_one_failure_and_few_log_lines(daemons, a, b, alice):
    fail_many(alice, b, "storm", 150)

    (ours,) = failures(a, "alice", "storm")
    assert (ours["count"], ours["reason"], ours["stage"]) == (150, "no_service", "requesting")
    assert (ours["process"], ours["uid"]) == ("puppet", USERS["alice"])
    assert all(f"`{key}`" in MANUAL() for key in ours)
    (theirs,) = failures(b, "root", "storm")
    assert (theirs["count"], theirs["stage"], theirs["peer"]) == (150, "admit", f"{a.ip}:7620")
    assert not failures(a, "bob", "storm") and not failures(b, "bob", "storm")
    for daemon in daemons:
        daemon.expect_line(r'"storm".*\(100 times so far\)')
        assert daemon.stderr.count('"storm"') <= 4


@pytest.mark.guests_only("needs several users")
def test_refusals_are_kept_and_one_user_cannot_push_out_anothers(a, b, alice):
    a.run("qplink ping lid/1/9 x", user="bob", status=1)
    stranded = alice.resolve(b.ip).create_qp()
    alice.listen("twice")
    with pytest.raises(Failure):
        alice.listen("twice")
    with a.changed(f"ip route add unreachable {b.ip}", f"ip route delete {b.ip}"):
        stranded.connect("far").expect("failed", reason="unreachable")
    kept = {row.get("service"): row["stage"] for row in rows(a, "failures", user="alice")}
    assert (kept["twice"], kept["far"]) == ("listen", "connect")

    for number in range(70):
        alice.listen(f"name{number}")
        with pytest.raises(Failure):
            alice.listen(f"name{number}")
    everyones = rows(a, "failures")
    names = [row["service"] for row in everyones if row.get("uid") == USERS["alice"]]
    assert names == [f"name{number}" for number in range(6, 70)]
    assert [row["stage"] for row in everyones if row.get("uid") == USERS["bob"]] == ["resolve"]


@pytest.mark.guests_only("needs several users")
def test_watch_follows_its_own_users_connections(a, b, alice, bob):
    ours, theirs, other = watch(a, "alice"), watch(b, "bob"), watch(a, "bob")
    listener = bob.listen("seen")
    caller, _ = connect(alice, listener)
    qpn = caller.info.qpn
    caller.close()
    ours.expect("disconnected", reason="closed", qpn=qpn)
    theirs.expect("disconnected", reason="peer_closed", peer_qpn=qpn)
    listener.close()
    theirs.expect("listener_closed", service="seen")
    assert [row["event"] for row in ours.events[1:]] == ["connecting", "connected", "disconnected"]
    assert [row["event"] for row in theirs.events[1:4]] == ["listening", "request", "connected"]

    a.run(f"qplink ping {b.ip} nobody", user="bob", status=1)
    other.expect("failed", reason="no_service", process="qplink")
    assert {row.get("service") for row in other.events} == {None, "nobody"}
    other.signal(signal.SIGTERM)
    assert other.wait() == 0


def test_a_stopped_watcher_is_told_how_much_it_missed(a, b, alice):
    watcher = watch(a, "alice")
    watcher.signal(signal.SIGSTOP)
    fail_many(alice, b, "x" * 63, 500)
    watcher.signal(signal.SIGCONT)
    missed = watcher.expect("missed")["count"]
    assert 0 < missed == 2 * 500 - (len(watcher.events) - 2)
    alice.listen("after")
    watcher.expect("listening", service="after")


def test_watches_are_bounded_and_end_when_closed_or_with_their_process(a):
    puppet = Puppet(a, "bob")
    puppet.call("watch", count=40)
    puppet.call("watch", count=16, keep=1)
    a.run("qplink watch --json", user="bob", status=1).expect("failed", reason="quota")
    puppet.kill()
    watch(a, "bob")


@pytest.mark.soft_roce
def test_promtool_accepts_the_metrics_and_they_count(a, b, alice, bob):
    before = [samples(host.run("qplink metrics").stdout) for host in (a, b)]
    assert alice.connect_many(bob.serve(), 5) == {"ready": 5}
    fail_many(alice, b, 'odd"\\\n{name}', 2)
    texts = [host.run("qplink metrics").stdout for host in (a, b)]

    subprocess.run(["promtool", "check", "metrics"], input=texts[0], text=True, check=True)
    stages = ("requesting", "moving"), ("deciding", "accepting")
    for old, text, role, own in zip(before, texts, ("caller", "acceptor"), stages):
        grown = {name: value - old.get(name, 0) for name, value in samples(text).items()}
        assert grown['qplink_failures_total{reason="no_service"}'] == 2
        for stage in own:
            name = f'qplink_handshake_stage_seconds_%s{{stage="{stage}"%s}}'
            assert grown[name % ("count", "")] == grown[name % ("bucket", ',le="+Inf"')] == 5
        if role == "caller":
            assert grown["qplink_connections"] == 5
            assert grown['qplink_handshakes_begun_total{role="caller"}'] == 7
            # Only a caller that moved its QP on an offer, and finished first, waits in `moved`.
            name = 'qplink_handshake_stage_seconds_sum{stage="%s"}'
            parts = sum(grown[name % stage] for stage in (*own, "moved"))
            assert 0 < parts == pytest.approx(grown['qplink_handshake_seconds_sum{role="caller"}'])
    figures = status(a)
    assert all(f"`{key}`" in MANUAL() for key in figures)
    for name in re.findall(r"^# TYPE qplink_(\w+)", texts[0], re.M):
        assert name.removesuffix("_total") in figures or f"`qplink_{name}`" in MANUAL()
