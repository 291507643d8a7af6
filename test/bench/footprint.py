# SPDX-License-Identifier: BSD-2-Clause
"""What the daemon costs: memory, descriptors, and work while nothing happens."""

import time
from contextlib import ExitStack

from contenders import Daemon, daemon
from hosts import Machine, event, running, settle
from lab import wait_until

CONNECTIONS = 10_000
IDLE_SECONDS = 10
MESH_DAEMONS = 32
MESH_EACH_WAY = 5
FIRST_NUMBER = 100
FLOOD_CALLS = 20_000
LONE_CALLS = 40
FLOODED = ("absent", "ignore", "accept")
QUIET_SECONDS = 120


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


def _lone_call_ms(machine: Machine, near: Daemon, far: Daemon, transport: str) -> float:
    options = f"--transport {transport} --connections {LONE_CALLS} --window 1 --json"
    with running(machine, f"qplink bench {far.address} lone {options}".split(), near.env) as bench:
        return float(event(bench, "bench")["p50_ms"])


def _holds_nothing(machine: Machine, of: Daemon) -> bool:
    status = of.ask(machine, "status")[0]
    return not any(status[key] for key in ("connections", "handshakes", "closing", "time_wait"))


def flood(caller: Machine, listener: Machine, transport: str) -> dict[str, float]:
    """A lone call beside a flood, in percent of one beside a busy loop on each host."""
    figures: dict[str, float] = {"failed": 0}
    with daemon(caller, FIRST_NUMBER) as near, daemon(listener, FIRST_NUMBER) as far:
        sides = (caller, near), (listener, far)
        with running(listener, "qplink serve lone --quiet --json".split(), far.env) as server:
            event(server, "listening")
            _lone_call_ms(caller, near, far, transport)
            figures["bytes_before"] = max(_resident(*side) for side in sides)
            spin = ["sh", "-c", "while :; do :; done"]
            with running(caller, spin), running(listener, spin):
                usual = _lone_call_ms(caller, near, far, transport)
            figures["busy_loop_us"] = 1000 * usual
            for way in FLOODED:
                with ExitStack() as stack:
                    if way != "absent":
                        answer = running(listener, ["bench-flood", way, way], far.env)
                        event(stack.enter_context(answer), "listening")
                    argv = ["bench-flood", transport, str(FLOOD_CALLS), far.address, way]
                    event(stack.enter_context(running(caller, argv, near.env)), "flooding")
                    took = _lone_call_ms(caller, near, far, transport)
                    figures[f"{way}_percent"] = 100 * took / usual
                    peak = max(_resident(*side) for side in sides)
                    figures["bytes_in_flood"] = max(peak, figures.get("bytes_in_flood", 0))
                settle((caller, listener))
            wait_until(lambda: all(_holds_nothing(*side) for side in sides), timeout=QUIET_SECONDS)
            figures["bytes_after"] = max(_resident(*side) for side in sides)
    return figures
