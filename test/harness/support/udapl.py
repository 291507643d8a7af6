# SPDX-License-Identifier: BSD-2-Clause
"""Runs real uDAPL programs in a guest. ucm needs LIDs, which a preload gives to Soft-RoCE."""

from lab import Daemon, Host, Process

from .status import Asker, rows

QUALIFIER = "45248"
TCP_PORT = 46248

_DAT_CONF = "".join(
    f'rxe-{name} u2.0 nonthreadsafe default libdaplo{name}.so.2 dapl.2.0 "rxe0 1" ""\n'
    for name in ("scm", "ucm")
)


def reserve_port(host: Host) -> None:
    """Left to itself, the kernel would give scm's port to an outgoing socket now and then."""
    host.store("/proc/sys/net/ipv4/ip_local_reserved_ports", str(TCP_PORT))


def with_lids(host: Host) -> dict[str, str]:
    return {"LD_PRELOAD": host.library("lid-adapter.so")}


def daemon_with_lids(host: Host) -> Daemon:
    brisk = {"handshake.time_wait": "500ms", "ud.retry_max": "400ms"}
    return host.daemon(brisk, env=with_lids(host), keep=True)


def start_udapl(host: Host, transport: str, command: list[object], **env: object) -> Process:
    """Starts a uDAPL program, which finds the providers rxe-scm and rxe-ucm."""
    env |= {"DAT_OVERRIDE": host.write("/tmp/dat.conf", _DAT_CONF), "DAPL_SCM_NETDEV": "eth0"}
    if transport == "ucm":
        env["LD_PRELOAD"] = f"{with_lids(host)['LD_PRELOAD']} {env.get('LD_PRELOAD', '')}"
    return host.start(command, user="bob", env=env)


def count_sockets(daemon: Daemon) -> int:
    return daemon.host.run(f"ls -l /proc/{daemon.pid}/fd", status=None).stdout.count("socket:")


def count_dials(host: Host) -> int:
    """How many TCP connections the host has begun."""
    names, values = (
        line.split() for line in host.read("/proc/net/snmp").splitlines() if line.startswith("Tcp:")
    )
    return int(values[names.index("ActiveOpens")])


def ucm_address(host: Asker) -> str:
    return str(rows(host, "devices")[0]["ucm_address"])
