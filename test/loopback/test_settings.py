# SPDX-License-Identifier: BSD-2-Clause
"""Every QP setting, from the file through a reload to what ibv_query_qp() reports."""

import signal
from configparser import ConfigParser

import pytest
from support import Puppet, connect, trap_env

FILE = "/tmp/qplinkd.conf"

# A setting, a value that is not its default, and the attribute in which that must show.
ATTRIBUTES = [
    ("rd_in", 4, "max_dest_rd_atomic"),
    ("rd_out", 2, "max_rd_atomic"),
    ("mtu", 512, "mtu"),
    ("timeout", 19, "timeout"),
    ("retry_cnt", 5, "retry_cnt"),
    ("rnr_retry", 6, "rnr_retry"),
    ("min_rnr_timer", 21, "min_rnr_timer"),
    ("traffic_class", 104, "traffic_class"),
    ("sl", 3, "sl"),
    ("hop_limit", 9, "hop_limit"),
]
CHANGED = {key: value for key, value, _ in ATTRIBUTES}
EXPECTED = {attribute: value for _, value, attribute in ATTRIBUTES}
# An accept mirrors the depths of the request, which are the defaults here.
EXPECTED_OF_ACCEPTOR = EXPECTED | {"max_dest_rd_atomic": 16, "max_rd_atomic": 16}
CEILINGS = {"max_rd_in": 8, "max_rd_out": 2}


def section(name, settings):
    return f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def queried(conn):
    return {name: value for name, value in vars(conn.qp).items() if name in EXPECTED}


class Site:
    """A host whose daemon reads FILE, with one application."""

    def __init__(self, host):
        self.host = host
        host.write(FILE, "")
        self.daemon = host.daemon(args=["-c", FILE], env=trap_env(host))
        self.app = self.new_application()

    def new_application(self):
        return Puppet(self.host, env=trap_env(self.host))

    def attributes(self, conn):
        """Soft-RoCE forgets the SL, and on RoCE the kernel takes the hop limit from the route.

        Those two are therefore read from the system call that moved the QP to RTR.
        """
        info = conn.info
        mover = self.daemon if info.drive == "daemon" else conn.puppet
        rtr = mover.expect("modify", state="RTR", peer_qpn=info.peer_qpn)
        return queried(conn) | {name: rtr[name] for name in ("sl", "hop_limit")}

    def reload(self, text, outcome="settings reloaded"):
        self.host.store(FILE, text)
        self.daemon.signal(signal.SIGHUP)
        self.daemon.expect_line(outcome)


@pytest.fixture(scope="module")
def near(a):
    return Site(a)


@pytest.fixture(scope="module")
def far(b):
    return Site(b)


@pytest.fixture
def listener(far):
    return far.app.listen()


@pytest.fixture
def dial(near, far, listener):
    """Connects, from empty files onwards, and returns both ends."""
    near.reload("")
    far.reload("")
    return lambda *options, **named: connect(near.app, listener, *options, **named)


def test_no_qp_setting_is_left_out(a):
    printed = a.run("qplinkd -c /dev/null -n").stdout
    defaults = ConfigParser(interpolation=None)
    defaults.read_string(printed)

    tested_elsewhere = {"drive", "min_rd_out", "pkey", "total_rd_in"}
    assert set(defaults["qp"]) == {*CHANGED, *CEILINGS, *tested_elsewhere}
    assert all(defaults["qp"][key] != str(value) for key, value in (CHANGED | CEILINGS).items())


@pytest.mark.soft_roce
@pytest.mark.parametrize("drive", ["daemon", "client"])
def test_a_reload_changes_new_qps_only(near, listener, dial, drive):
    old, _ = dial()
    before = queried(old)
    assert not near.attributes(old).items() & EXPECTED.items()

    near.reload(section("qp", CHANGED | {"drive": drive}))
    # The first application reuses its path, and with it the drive, for a second.
    new, peer = connect(near.new_application(), listener)

    assert near.attributes(new) == EXPECTED
    assert new.info.drive == drive
    assert queried(old) == before
    new.check_read(peer)


def test_the_acceptor_has_its_own_settings(far, dial):
    far.reload(section("qp", CHANGED))

    _, acceptor = dial()

    assert far.attributes(acceptor) == EXPECTED_OF_ACCEPTOR


@pytest.mark.parametrize("role", [0, 1], ids=["caller", "acceptor"])
def test_ceilings_bind_an_application_that_asks_for_more(near, far, dial, role):
    (near, far)[role].reload(section("qp", CEILINGS))
    greedy = {"rd_in": 64, "rd_out": 64}

    qp = dial(greedy, greedy)[role].qp

    assert (qp.max_dest_rd_atomic, qp.max_rd_atomic) == (8, 2)


def test_min_rd_out_refuses_a_lower_depth(near, listener, dial):
    near.reload(section("qp", {"min_rd_out": 4}))
    assert dial(None, {"rd_in": 4})[0].qp.max_rd_atomic == 4

    caller = near.app.dial(listener)
    listener.request().accept(rd_in=2)

    caller.expect("failed", reason="depth_too_low")


@pytest.mark.soft_roce
def test_pkey_is_looked_up_in_the_ports_table(near, listener, dial):
    """Soft-RoCE has only the default partition, so another must be refused by name."""
    near.reload(section("qp", {"pkey": "0xffff"}))
    assert dial()[0].qp.pkey_index == 0

    near.reload(section("qp", {"pkey": "0x8001"}))
    caller = near.app.dial(listener)

    assert "P_Key 0x8001" in caller.expect("failed", reason="no_path")["message"]


@pytest.mark.soft_roce
@pytest.mark.parametrize("scope", ["device rxe0", "subnet 192.0.2.0/24"])
def test_every_attribute_can_be_overridden(near, far, dial, scope):
    near.reload(section(f"qp {scope}", CHANGED))
    assert near.attributes(dial()[0]) == EXPECTED

    near.reload("")
    far.reload(section(f"qp {scope}", CHANGED))
    assert far.attributes(dial()[1]) == EXPECTED_OF_ACCEPTOR


@pytest.mark.soft_roce
def test_the_narrowest_matching_override_wins(near, b, dial):
    near.reload(
        section("qp subnet 192.0.2.2/32", {"timeout": 23})
        + section("qp subnet 192.0.2.0/24", {"timeout": 22, "retry_cnt": 2})
        + section("qp device rxe0", {"timeout": 21, "retry_cnt": 3, "hop_limit": 30})
        + section("qp", {"timeout": 20, "retry_cnt": 4, "hop_limit": 40, "sl": 5})
        + section("qp device rxe7", {"sl": 6})
        + section("qp subnet 198.51.100.0/24", {"sl": 7})
    )

    for address, wanted in ((b.ip, (23, 2, 30, 5)), (b.ip6, (21, 3, 30, 5))):
        qp = near.attributes(dial(address=address)[0])
        assert (qp["timeout"], qp["retry_cnt"], qp["hop_limit"], qp["sl"]) == wanted


def test_a_bad_file_leaves_the_old_settings(near, dial):
    near.reload(section("qp", CHANGED))

    near.reload(section("qp", {"timeout": 12, "retry_cnt": 8}), outcome="reload failed")

    near.daemon.expect_line(rf"{FILE}:3: .*retry_cnt.* 0 to 7")
    assert near.attributes(dial()[0]) == EXPECTED


@pytest.mark.guests_only("needs several users")
def test_a_sidecar_needs_no_root_no_systemd_and_no_files(a, b):
    """Both sidecars run as the application's user, with a folder and a port of their own."""
    home = {"user": "alice", "socket": "/tmp/pod/qplinkd.sock"}
    here, there = (host.daemon({"network.port": 7700}, **home) for host in (a, b))
    status = a.read(f"/proc/{here.pid}/status")
    assert "CapEff:\t0000000000000000" in status and not a.exists("/run/systemd/system")

    caller, acceptor = connect(Puppet(a, env=here.env), Puppet(b, env=there.env).listen())

    assert caller.info.drive == "daemon"
    caller.check_write(acceptor)
