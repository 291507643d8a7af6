# SPDX-License-Identifier: BSD-2-Clause
"""What the daemon costs: memory, descriptors, and work while nothing happens."""

import time
from contextlib import ExitStack

from contenders import Daemon, daemon
from hosts import Machine, event, running

CONNECTIONS = 10_000
IDLE_SECONDS = 10
MESH_DAEMONS = 32
MESH_EACH_WAY = 5
FIRST_NUMBER = 100


def _resident(machine: Machine, of: Daemon) -> int:
    status = machine.read(f"/proc/{of.program.pid}/status")
    return int(status.split("VmRSS:")[1].split()[0]) * 1024


def _cpu_ms(machine: Machine, of: Daemon) -> float:
    lines = machine.sh(f"cat /proc/{of.program.pid}/task/*/schedstat").splitlines()
    return sum(int(line.split()[0]) for line in lines) / 1e6


def _descriptors(machine: Machine, of: Daemon) -> int:
    return len(machine.sh(f"ls /proc/{of.program.pid}/fd").split())


def _idle_work(machine: Machine, of: Daemon) -> tuple[float, int]:
    sent = of.ask(machine, "status")[0]["messages_sent"]
    cpu = _cpu_ms(machine, of)
    time.sleep(IDLE_SECONDS)
    cpu = _cpu_ms(machine, of) - cpu
    return cpu, of.ask(machine, "status")[0]["messages_sent"] - sent


def held(caller: Machine, listener: Machine, transport: str) -> dict[str, float]:
    """Fresh daemons, first with one connection open and then with 10,000."""
    with daemon(caller, FIRST_NUMBER) as near, daemon(listener, FIRST_NUMBER) as far:
        sides = (caller, near), (listener, far)
        idle = max(_resident(*side) for side in sides)
        figures: dict[str, float] = {"idle_bytes": idle, "failed": 0}
        serve = ["qplink", "serve", "bench", "--quiet", "--json"]
        nodes = [f"{near.env['QPLINK_SOCKET']}={near.address}", f"={far.address}"]
        with running(listener, serve, far.env) as server:
            event(server, "listening")
            for count in 1, CONNECTIONS:
                before = [_resident(*side) for side in sides]
                with running(caller, ["bench-mesh", transport, str(count), *nodes]) as mesh:
                    figures["failed"] += event(mesh, "mesh")["failed"]
                    cpu, messages = _idle_work(caller, near)
                    figures[f"idle_cpu_ms_{count}"] = cpu
                    figures[f"idle_messages_{count}"] = messages
                    grown = max(_resident(*side) - old for side, old in zip(sides, before))
        figures["bytes_per_connection"] = grown / CONNECTIONS
    return figures


def all_to_all(machine: Machine, transport: str) -> dict[str, float]:
    with ExitStack() as stack:
        numbers = range(FIRST_NUMBER, FIRST_NUMBER + MESH_DAEMONS)
        daemons = [stack.enter_context(daemon(machine, number)) for number in numbers]
        nodes = [f"{each.env['QPLINK_SOCKET']}={each.address}" for each in daemons]
        before = _descriptors(machine, daemons[0])
        with running(machine, ["bench-mesh", transport, str(MESH_EACH_WAY), *nodes]) as mesh:
            outcome = event(mesh, "mesh")
            after = max(_descriptors(machine, each) for each in daemons)
    return {
        "connections": outcome["connections"],
        "failed": outcome["failed"],
        "peers": MESH_DAEMONS - 1,
        "more_descriptors": after - before,
    }
