# SPDX-License-Identifier: BSD-2-Clause
"""What an operator sees and does: show, config, metrics by service, end and drain."""

import re
import signal
import subprocess
from itertools import cycle

import pytest

from lab import CHECKOUT, together, wait_until
from support import Failure, Puppet, connect, fails, rows, status
from support.groups import connect_group, join

FILE = "/tmp/qplinkd.conf"
MANUAL = (CHECKOUT / "doc/troubleshooting.md").read_text
SECTIONS = """
[qp]
retry_cnt = 5
[qp device rxe0]
timeout = 18
traffic_class = 8
[qp subnet 192.0.2.0/24]
traffic_class = 32
max_rd_in = 4
[qp service store*]
traffic_class = 104
[qp service store-café]
mtu = 512
"""


def start(a, b, text=""):
    a.write(FILE, text)
    return together(lambda: a.daemon(args=["-c", FILE]), b.daemon)


def show(conn):
    return conn.puppet.host.run(f"qplink show {conn.info.qpn} --json").expect("connection")


def decided(row, *keys):
    return [(row[key], row[f"{key}_by"]) for key in keys]


def metric(host, name, user="root", **labels):
    samples = [row for row in rows(host, "metrics", user=user) if "value" in row]
    wanted = {"metric": f"qplink_{name}", **labels}.items()
    return sum(row["value"] for row in samples if wanted <= row.items())


@pytest.mark.soft_roce
def test_show_names_what_decided_each_value(a, b):
    daemon, _ = start(a, b, SECTIONS)
    client, server = Puppet(a), Puppet(b)
    listener = server.listen("store-café")
    caller, acceptor = connect(client, listener, {"rnr_retry": 3}, {"rd_in": 2})

    near, far = show(caller), show(acceptor)

    assert decided(near, "rd_in", "rd_out", "mtu", "traffic_class", "timeout") == [
        (4, "max_rd_in in [qp subnet 192.0.2.0/24]"),
        (2, "the peer, whose rd_in is 2"),
        (512, "mtu in [qp service store-café]"),
        (104, "traffic_class in [qp service store*]"),
        (18, "timeout in [qp device rxe0]"),
    ]
    assert decided(near, "retry_cnt", "rnr_retry") == [
        (5, "retry_cnt in [qp]"),
        (3, "the application"),
    ]
    assert decided(far, "rd_in", "mtu", "traffic_class") == [
        (2, "the application"),
        (512, "the peer"),
        (104, "the peer"),
    ]
    assert (caller.qp.traffic_class, caller.qp.mtu, caller.qp.timeout) == (104, 512, 18)
    assert (near["role"], near["gid"], near["peer_gid"]) == (
        "caller",
        caller.info.gid,
        acceptor.info.gid,
    )
    assert (far["role"], far["service"]) == ("acceptor", "store-café")
    assert near["requesting_us"] > far["deciding_us"] > 0 and "replied_us" in far
    undocumented = {key for key in near | far if f"`{key}`" not in MANUAL()}
    assert all(key.endswith(("_by", "_us")) for key in undocumented)
    text = a.run(f"qplink show {caller.info.qpn}>{acceptor.info.qpn}").stdout
    assert "104 (traffic_class in [qp service store*])" in " ".join(text.split())

    bulk = show(connect(client, server.listen("bulk"))[0])
    assert decided(bulk, "traffic_class", "mtu") == [
        (32, "traffic_class in [qp subnet 192.0.2.0/24]"),
        (1024, "rxe0 port 1"),
    ]
    a.write(FILE, "")
    daemon.signal(signal.SIGHUP)
    daemon.expect_line("settings reloaded")
    assert decided(show(caller), "timeout") == [(18, "timeout, as it was before a reload")]
    assert "no connection" in a.run("qplink show 9999", status=1).stderr
    assert "number of its local QP" in a.run("qplink show store", status=1).stderr


def test_config_prints_what_runs_and_a_reload_logs_the_changes(a, b):
    daemon, _ = start(a, b, SECTIONS)
    assert a.run("qplink config").stdout == a.run(f"qplinkd -n -c {FILE}").stdout
    changed = SECTIONS.replace("= 104", "= 106").replace("store-café", "other")
    a.write(FILE, changed + "[network]\nport = 7777\ndevice = rxe0, rxe9\n")

    daemon.signal(signal.SIGHUP)

    daemon.expect_line("settings reloaded")
    assert [line.split(": ", 1)[1] for line in daemon.stderr.splitlines()[-6:-1]] == [
        "warning: network.port = 7777 needs a restart; until then it stays 7620",
        "network.device is now rxe0, rxe9; it was any",
        "qp service store*.traffic_class is now 106; it was 104",
        "qp service other.mtu is now 512; it was not set",
        "[qp service store-café] is gone",
    ]
    running = a.run("qplink config --changed --json").events
    assert [(row["key"], row["value"]) for row in running if row["section"] == "network"] == [
        ("device", "rxe0"),
        ("device", "rxe9"),
    ]


@pytest.mark.soft_roce
def test_a_list_of_addresses_is_listened_on_and_called_from(a, b):
    with a.address("198.51.100.1/24"), b.address("198.51.100.2/24"):
        a.daemon({"network.listen": f"{a.ip}, 198.51.100.1", "network.device": "absent, rxe0"})
        b.daemon({"network.listen": f"0.0.0.0, ::, {b.ip}", "security.allow": "198.51.100.0/24"})
        client = Puppet(a)

        client.resolve("198.51.100.2").create_qp().connect(Puppet(b).serve().service).ready()

        sockets = a.run("ss -Htln sport = :7620").stdout
        assert sorted(line.split()[3] for line in sockets.splitlines()) == [
            f"{a.ip}:7620",
            "198.51.100.1:7620",
        ]


@pytest.mark.soft_roce
def test_a_connection_can_be_ended_and_a_host_drained(a, b, transport):
    start(a, b)
    client, server = Puppet(a, transport=transport), Puppet(b)
    listener = server.listen()
    (doomed, its_peer), (kept, _) = connect(client, listener), connect(client, listener)

    b.run(f"qplink end {its_peer.info.qpn} --json").expect("ended", peer_qpn=doomed.info.qpn)
    for end in (doomed, its_peer):
        assert "uid 0 ended it" in end.expect("disconnected", reason="admin_closed")["message"]
        assert end.qp.state == "ERR"

    b.run(["qplink", "drain", "new firmware", "--json"]).expect("drain", connections=1)
    fails(client.dial(listener, wait=True), "draining", "b is being drained", "new firmware")
    fails(server.dial(client.listen()), "draining", "new firmware")
    assert (status(b)["draining"], status(b)["drain_reason"]) == (1, "new firmware")
    a.run(f"qplink doctor {b.ip}")
    kept.ping()

    b.run("qplink resume")
    connect(client, listener)
    assert "1 to 160 bytes" in b.run(["qplink", "drain", "x" * 161], status=1).stderr


@pytest.mark.guests_only("needs several users")
def test_only_operators_act_on_others_and_only_they_see_names(a):
    daemon = a.daemon({"security.admin_group": "bob"})
    app = Puppet(a, "alice")
    listener = app.listen("secret")
    qpns = [connect(app, listener)[0].info.qpn for _ in range(2)]
    for command in ("drain", "resume", f"end {qpns[0]}"):
        a.run(f"qplink {command} --json", user="bob", status=1).expect("failed", reason="denied")
    assert metric(a, "service_connections", "bob", service="secret") == 4
    a.run(f"qplink end {qpns[0]}", user="alice")

    for settings, allowed in ({}, False), ({"security.operator_group": "bob"}, True):
        daemon.restart({"security.admin_group": "none", **settings})
        wait_until(lambda: status(a)["connections"] == 2 and status(a)["listeners"])
        assert metric(a, "service_connections", "bob", service="secret" if allowed else "") == 2
        a.run(f"qplink show {qpns[1]}", user="bob", status=0 if allowed else 1)
    a.run(f"qplink end {qpns[1]}", user="bob")


@pytest.mark.guests_only("needs several users")
def test_calling_a_service_first_does_not_reveal_its_figures(a):
    a.daemon({"security.admin_group": "none", "daemon.grace": "0s"})
    fails(Puppet(a, "alice").resolve(a.ip).create_qp().connect("secret"), "no_service")
    bob = Puppet(a, "bob")

    connect(bob, bob.listen("secret"))

    assert metric(a, "service_connections", "root", service="secret") == 2
    assert "secret" not in a.run("qplink metrics", user="alice").stdout


def test_a_qp_that_joins_a_group_has_its_services_settings(a, b):
    for host in (a, b):
        host.daemon(args=["-c", host.write(FILE, "[qp service store]\nmax_rd_in = 4\n")])
    caller, acceptor = connect_group(Puppet(a), Puppet(b).listen("store", max_qps=2), 1)

    for end in join(caller, acceptor):
        assert (end.qp.max_dest_rd_atomic, show(end)["service"]) == (4, "store")


def test_end_asks_for_the_peer_if_one_qp_serves_several(a, b):
    start(a, b)
    app = Puppet(a)
    callers = {}
    for host in (a, b):
        caller = app.resolve(host.ip)
        caller.call("set_manual", qpn=4242)
        callers[host] = caller.connect(Puppet(host).serve().service)
        caller.expect("move")

    assert "name the peer" in a.run("qplink end 4242", status=1).stderr
    a.run(f"qplink end 4242 --peer {a.ip}")

    callers[a].expect("failed", reason="admin_closed")
    assert a.run("qplink show 4242 --json").events[0]["peer"] == f"{b.ip}:7620"


@pytest.mark.guests_only("needs several users")
def test_one_user_cannot_take_all_of_a_devices_depth(a, b):
    a.daemon({"qp.total_rd_in": 64}), b.daemon()
    listener = Puppet(b).serve()
    alice, bob = Puppet(a, "alice"), Puppet(a, "bob")

    greedy = [alice.dial(listener).ready() for _ in range(4)]

    assert [conn.qp.max_dest_rd_atomic for conn in greedy] == [16, 16, 16, 0]
    assert bob.dial(listener).ready().qp.max_dest_rd_atomic == 8
    assert "total_rd_in" in show(greedy[-1])["rd_in_by"]


@pytest.mark.soft_roce
def test_metrics_have_devices_transports_and_a_bounded_set_of_services(a, b):
    start(a, b, "[limits]\nmetric_services = 2\n[qp service store*]\nsl = 1\n")
    client, server = Puppet(a), Puppet(b)
    for service in ("one", "two", "three", "four", "store1", "store2"):
        client.dial(server.serve(service)).ready()
    client.resolve(b.ip, transport="ud").create_qp().connect("one").ready()
    client.dial(refusing := server.listen("store3"))
    refusing.request().reject()
    client.expect("failed")
    fails(server.resolve(a.ip).create_qp().connect("made up by a peer"), "no_service")

    counts = {
        (row["device"], row["transport"], row["service"]): row["value"]
        for row in rows(a, "metrics")
        if row["metric"] == "qplink_service_connections" and row.get("value")
    }

    tcp = {"one": 1, "two": 1, "": 2, "store*": 2}
    assert counts == {("rxe0", "tcp", name): tcp[name] for name in tcp} | {("rxe0", "ud", "one"): 1}
    assert metric(a, "service_handshake_seconds_count", service="one") == 2
    assert metric(a, "service_failures_total", service="store*", reason="rejected") == 1
    assert metric(a, "service_failures_total", service="", reason="no_service") == 1
    assert metric(a, "device_active_ports", device="rxe0") == 1


def test_the_alert_rules_load_fire_and_use_metrics_that_exist(a, b):
    start(a, b)
    rules = CHECKOUT / "conf/alerts.yml"
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    subprocess.run(["promtool", "test", "rules", CHECKOUT / "test/loopback/alerts.yml"], check=True)

    known = a.run("qplink metrics").stdout
    names = set(re.findall(r"\bqplink_\w+", rules.read_text()))
    assert names and all(f"# TYPE {name.removesuffix('_bucket')} " in known for name in names)


@pytest.mark.parametrize(
    "data, shown",
    [
        ("disque plein, désolé\0\0".encode(), "disque plein, désolé"),
        (b"\0\0\6\0", "0x00000600"),
        (b"\033[2J", "0x1b5b324a"),
        (b"x" + "é".encode() * 100, "x" + "é" * 63 + "..."),
    ],
    ids=["text", "binary", "escape", "long"],
)
def test_failures_shows_a_rejects_reason_on_both_hosts(a, b, data, shown):
    a.daemon(keep=True), b.daemon(keep=True)
    listener = Puppet(b).listen()
    caller = Puppet(a).dial(listener)

    listener.request().reject(data)

    caller.expect("failed", reason="rejected")
    assert [rows(host, "failures")[-1]["reject_data"] for host in (a, b)] == [shown] * 2


def test_names_that_are_not_ascii_stay_as_they_are(a, b):
    _, daemon = start(a, b)
    b.start("qplink serve café --json").expect("listening")
    with pytest.raises(Failure, match='"café"'):
        Puppet(b).listen("café")
    fails(Puppet(a).resolve(b.ip).create_qp().connect("thé\u202e"), "no_service", '"thé???"')

    assert rows(b, "list")[0]["service"] == "café"
    assert "café" in b.run("qplink list").stdout
    daemon.expect_line('listening for "café"')


def test_a_log_that_nobody_reads_stops_nothing(a):
    a.stop_kept_daemons()
    a.write(FILE, "")
    a.run("mkfifo /tmp/log")
    a.defer(lambda: a.remove("/tmp/log"))
    daemon = a.start(["sh", "-c", f"exec qplinkd -c {FILE} 2<>/tmp/log"])
    wait_until(lambda: a.run("qplink status", status=None).status == 0)
    sections = "".join(f"[qp service {n:060}]\nsl = %d\ntimeout = %d\n" for n in range(256))

    def reload_drops_lines():
        level = next(levels)
        a.write(FILE, sections.replace("%d", level))
        daemon.signal(signal.SIGHUP)
        wait_until(lambda: rows(a, "config")[-1]["value"] == level)
        return status(a)["log_lines_dropped"]

    levels = cycle("12")
    wait_until(reload_drops_lines, timeout=80)

    a.start("head -n 2 /tmp/log", build=None).expect_line("ready on port")
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
