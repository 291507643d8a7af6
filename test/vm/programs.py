# SPDX-License-Identifier: BSD-2-Clause
"""The larger librdmacm programs over the preload. Too slow for CI: see `./run programs`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from lab import Host, Process, wait_until
from support.status import connections_made, status

pytestmark = pytest.mark.time_limit(600)

VALKEY = os.environ.get("QPLINK_VALKEY")
PYVERBS = "/usr/share/doc/rdma-core/tests"
PERFTEST_ROW = r"^ *\d+ +20 +[\d.]+ "
FABRIC = {"FI_UNIVERSE_SIZE": "4", "FI_VERBS_IFACE": "eth0"}
DAT_CONF = 'cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "eth0 0" ""\n'

# name: the server's command, the client's, and what the client prints on success
OVER_QPLINK = {
    "fi_pingpong_msg": ("fi_pingpong -p verbs -e msg -I 5 -S 64", "{server} {ip}", r"^64 +5 +=5"),
    "fi_pingpong_rxm": ("fi_pingpong -p verbs;ofi_rxm -e rdm -I 5 -S 64", "{server} {ip}", "=5"),
    "perftest_4_qps": ("ib_write_bw -R -F -n 20 -s 4096 -q 4", "{server} {ip}", r"^ *4096 +\d+ "),
    "perftest_srq": ("ib_send_bw -R -F -n 20 -s 4096 --use-srq", "{server} {ip}", PERFTEST_ROW),
    "perftest_atomics": ("ib_atomic_bw -R -F -n 20", "{server} {ip}", PERFTEST_ROW),
    "udapl_cma": ("dtest -P cma -b 256 -B 2", "{server} -h {ip}", "PASSED"),
}
OVER_THE_KERNEL = {
    "rstream": ("rstream -C 4 -I 2 -S 1024", "{server} -s {ip}", "custom"),
    "riostream": ("riostream -C 4 -I 2 -S 1024", "{server} -s {ip}", "custom"),
}
PAIRS = {**OVER_QPLINK, **OVER_THE_KERNEL}


@pytest.fixture(scope="module", autouse=True)
def daemons(a: Host, b: Host) -> Iterator[None]:
    with a.daemon(), b.daemon():
        yield


@contextmanager
def carried(host: Host, by_qplink: bool) -> Iterator[None]:
    before = connections_made(host)
    yield
    assert (connections_made(host) > before) == by_qplink


def start(host: Host, command: str, **env: object) -> Process:
    """Returns once it listens, by whichever means it meets its caller."""

    def listening() -> int:
        sockets = host.run("ss -Htln").stdout + host.run("rdma resource show cm_id").stdout
        return len(sockets.splitlines()) + int(status(host)["listeners"])

    before = listening()
    server = host.start(f"qplink run {command}", env=env)
    wait_until(lambda: listening() > before or not server.running, command, timeout=120)
    return server


@pytest.mark.parametrize("name", PAIRS)
def test_a_pair_of_programs(a: Host, b: Host, name: str) -> None:
    serve, call, success = PAIRS[name]
    env = {**FABRIC, "DAT_OVERRIDE": "/tmp/dat.conf"}
    for host in (a, b):
        host.write(env["DAT_OVERRIDE"], DAT_CONF)
    with carried(a, by_qplink=name in OVER_QPLINK):
        server = start(b, serve, **env)
        client = a.run("qplink run " + call.format(server=serve, ip=b.ip), env=env, timeout=300)
        assert re.search(success, client.stdout, re.MULTILINE) and server.wait() == 0


def test_qperf(a: Host, b: Host) -> None:
    start(b, "qperf")
    with carried(a, by_qplink=True):
        client = a.run(f"qplink run qperf {b.ip} -cm1 -t 1 rc_lat rc_bw", timeout=120)
    assert "latency" in client.stdout and "bw" in client.stdout


def test_rcopy(a: Host, b: Host) -> None:
    a.write("/tmp/original", "text " * 1000)
    with carried(a, by_qplink=False):
        start(b, "rcopy")
        a.run(f"qplink run rcopy /tmp/original {b.ip}:/tmp/copy")
    assert b.read("/tmp/copy") == "text " * 1000


def test_open_mpi_over_libfabric(a: Host) -> None:
    """Both ranks are on one guest, since the guests have no ssh."""
    program = a.write("/tmp/ranks.py", MPI_PROGRAM)
    options = "--allow-run-as-root --oversubscribe -np 2 --mca pml cm --mca mtl ofi"
    provider = "--mca mtl_ofi_provider_include verbs;ofi_rxm"
    with carried(a, by_qplink=True):
        command = f"mpirun {options} {provider} qplink run /usr/bin/python3 {program}"
        assert a.run(command, env=FABRIC, timeout=500).stdout.split() == ["3", "3"]


MPI_PROGRAM = """
from ctypes import CDLL, RTLD_GLOBAL, byref, c_int
mpi = CDLL("libmpi.so.40", RTLD_GLOBAL)
names = "comm_world", "int", "op_sum"
world, integer, add = (byref(c_int.in_dll(mpi, f"ompi_mpi_{name}")) for name in names)
rank, total = c_int(), c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, byref(rank))
mpi.MPI_Allreduce(byref(c_int(rank.value + 1)), byref(total), 1, integer, add, world)
print(total.value)
mpi.MPI_Finalize()
"""


def test_rdma_cores_own_tests(a: Host) -> None:
    a.sh(f"cp -r {PYVERBS} /tmp/tests; gunzip /tmp/tests/*.gz")
    # They look for the device's interface at a place in sysfs that Soft-RoCE no longer has.
    a.sh("mkdir -p /tmp/rxe0/eth0")
    a.sh("sed -i 's|/sys/class/infiniband/{}/device/net/|/tmp/{}/|' /tmp/tests/base.py")
    command = "qplink run /usr/bin/python3 /tmp/tests/run_tests.py -v test_rdmacm"
    with carried(a, by_qplink=True):
        result = a.run(command, timeout=500).stderr
    assert "Ran 10 tests" in result and result.endswith("\nOK\n"), result
    assert "qplink: leaving multicast to librdmacm" in result


@pytest.mark.skipif(not VALKEY, reason="QPLINK_VALKEY names no build of Valkey")
def test_valkey(a: Host, b: Host) -> None:
    folder = f"/host{VALKEY}"
    module = f"--loadmodule {folder}/src/valkey-rdma.so bind={b.ip} port=6379"
    server = b.start(f"qplink run {folder}/src/valkey-server {module} --protected-mode no")
    server.expect_line("Ready to accept connections rdma", timeout=120)
    with carried(a, by_qplink=True):
        client = a.run(f"qplink run {folder}/tests/rdma/rdma-test -h {b.ip}", timeout=500)
    assert re.search(r"GET \d+ KVs \[OK\]", client.stdout)
