# SPDX-License-Identifier: BSD-2-Clause
"""Path records from a real OpenSM, on ibsim. Only host b can reach it, under the name ibsim0.

The simulator has no verbs, so each model port gets the GID, LID and P_Keys of its simulated one.
"""

import re
from contextlib import ExitStack, contextmanager
from glob import glob
from ipaddress import IPv6Address

import pytest

from lab import wait_until
from model.adapter import GidEntry
from model.profiles import MLX5_INFINIBAND
from model.verbs import Event, GidType
from support import Puppet, connect, rows, status
from support.puppet import fails

pytestmark = pytest.mark.not_under_tsan("ibsim's preload takes no locks")

NETWORK = """
Switch 8 "S"
[1] "A"[1]
[2] "B"[1]

Hca 1 "A"
[1] "S"[1]

Hca 1 "B"
[1] "S"[2]
"""
GUIDS = {"A": 0x100001, "B": 0x100003}
LIMITED = "Default=0x7fff : ALL=limited, SELF=full ;\n"
BLUE = f"{LIMITED}blue=0x12 : ALL=full ;\n"
APART = f"{LIMITED}blue=0x12 : {GUIDS['A']:#x}=full ;\nred=0x34 : {GUIDS['B']:#x}=full ;\n"
ASKING = {"network.path_records": True}
MTU_2048 = 4


class Subnet:
    def __init__(self, host, partitions):
        self.host = host
        host.write("/tmp/network", NETWORK)
        host.write("/tmp/partitions", partitions)
        host.write("/tmp/qos", "qos-ulps\ndefault : 3\nend-qos-ulps\n")
        # The simulator's read() copies past the end of its own buffer when an answer is short.
        host.write("/tmp/suppressions", "interceptor_via_lib:libumad2sim.so\n")
        host.start("ibsim -s -n /tmp/network")
        wait_until(lambda: "sim:ctl" in host.run("cat /proc/net/unix").stdout, "ibsim")
        self.start_manager()

    def env(self, node):
        (preload,) = glob("/usr/lib/*/umad2sim/libumad2sim.so")
        return {
            "LD_PRELOAD": preload,
            "SIM_HOST": node,
            "ASAN_OPTIONS": "suppressions=/tmp/suppressions",
            "OSM_CACHE_DIR": "/tmp",
            "OSM_TMP_DIR": "/tmp",
        }

    def ask(self, node, command):
        return self.host.run(command, env=self.env(node), status=None).stdout

    def start_manager(self):
        command = "opensm -f /tmp/opensm.log -P /tmp/partitions -Q -Y /tmp/qos"
        self.manager = self.host.start(command, env=self.env("S"))
        wait_until(
            lambda: all("Active" in self.ask(node, "smpquery -D portinfo 0 1") for node in GUIDS)
            and "NodeRecord" in self.ask("B", "saquery"),
            "OpenSM to answer",
        )

    def copy_port(self, node, port):
        info = dict(
            re.findall(r"^(\w+):\.+(\S+)", self.ask(node, "smpquery -D portinfo 0 1"), re.M)
        )
        keys = re.findall(r"0x\w{4}", self.ask(node, "smpquery -D pkeys 0 1"))
        port.lid, port.sm_lid = int(info["Lid"]), int(info["SMLid"])
        port.pkeys = [int(key, 16) for key in keys]
        port.gids[0] = GidEntry(int(IPv6Address("fe80::")) | GUIDS[node], GidType.IB, None)


@contextmanager
def fabric(a, b, partitions=BLUE):
    """Gives the subnet and b's port. As in the simulator, its links have an MTU of 2048."""
    a.cluster.network("simulated").mtu = MTU_2048
    with ExitStack() as stack:
        stack.enter_context(b.scope())
        subnet = Subnet(b, partitions)
        for host, node in ((a, "A"), (b, "B")):
            port = stack.enter_context(host.adapter(MLX5_INFINIBAND, "ibsim0", "simulated"))
            subnet.copy_port(node, port)
        a.daemon()
        b.daemon(ASKING, env=subnet.env("B"))
        yield subnet, port


def path_of(end):
    row = next(row for row in rows(end.puppet, "list") if row.get("qpn") == end.info.qpn)
    return row["path"], row["pkey"], row["sl"], row["mtu"]


def records_check(host):
    return host.run("qplink doctor --json").expect("check", check="path_records")


def test_both_ends_follow_the_acceptors_record(a, b, transport):
    with fabric(a, b):
        caller, acceptor = connect(Puppet(a, transport=transport), Puppet(b).listen(), memory=65536)

        caller.check_write(acceptor)
        for end in (caller, acceptor):
            assert path_of(end) == ("record", "0x8012", 3, 2048)
            assert (end.qp.pkey_index, end.qp.sl, end.qp.timeout) == (1, 3, 19)
        assert records_check(b)["result"] == "ok"


def test_what_an_application_names_beats_the_record(a, b):
    with fabric(a, b):
        caller, acceptor = connect(Puppet(a), Puppet(b).listen(), {"sl": 5, "ack_timeout": 10})

        assert (caller.qp.sl, acceptor.qp.sl, caller.qp.timeout) == (5, 5, 10)


def test_a_caller_asks_if_the_acceptor_has_not(a, b):
    with fabric(a, b):
        client, listener = Puppet(b), Puppet(a).listen()
        caller = client.dial(listener)
        listener.request().accept()
        fails(caller, "no_path", "an MTU of only 2048", "network.path_records")

        assert path_of(connect(client, listener, {"mtu": 2048})[0]) == ("record", "0x8012", 3, 2048)


def test_no_partition_in_common_is_refused_unseen(a, b):
    with fabric(a, b, APART):
        caller = Puppet(a).dial(Puppet(b).listen())

        fails(caller, "no_path", "subnet administrator", "no partition in common")


def test_a_thousand_connects_ask_once(a, b):
    with fabric(a, b):
        b.start("qplink serve x --quiet --json").expect("listening")

        a.run(f"qplink bench {b.ip} x --connections 1000 --json").expect("bench", failed=0)

        assert status(b)["path_queries"] == 1


def test_a_subnet_manager_that_stops_and_returns(a, b):
    with fabric(a, b) as (subnet, port):
        client, listener = Puppet(a), Puppet(b).listen()
        connect(client, listener)

        def tell_of_new_manager():
            with b.model.lock:
                port.tell(Event.SM_CHANGE)

        subnet.manager.kill()
        assert path_of(connect(client, listener)[0])[0] == "record", "answers are kept"
        tell_of_new_manager()
        caller, _ = connect(client, listener)
        caller.ping()
        assert path_of(caller) == ("guess", "0x8012", 0, 4096)
        assert "guess" in records_check(b)["message"]

        subnet.start_manager()
        tell_of_new_manager()
        assert path_of(connect(client, listener)[0]) == ("record", "0x8012", 3, 2048)


def test_a_daemon_that_may_not_ask_connects_and_says_why(a, b):
    with a.adapter(MLX5_INFINIBAND), b.adapter(MLX5_INFINIBAND):
        a.daemon(), b.daemon(ASKING)

        assert path_of(connect(Puppet(a), Puppet(b).listen())[1])[0] == "guess"
        assert "/dev/infiniband/umad" in records_check(b)["remedy"]
