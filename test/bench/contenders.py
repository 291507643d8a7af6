# SPDX-License-Identifier: BSD-2-Clause
"""The programs that make connections. Each is timed from its first call, QPs included."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from hosts import FOLDER, Guest, Machine, Program, event, running
from lab import Event, Unmet, wait_until

FIRST_PORT = 17620
RDMACM_PORT = "17600"
CMTIME_PORT = "17601"


@dataclass(frozen=True)
class Result:
    total_ms: float
    each_ms: float  # the median; dtestcm gives only the mean
    failed: int = 0


def result_of(program: Program) -> Result:
    report = event(program, "bench")
    return Result(report["total_ms"], report["p50_ms"], report["failed"])


@dataclass
class Daemon:
    program: Program
    env: dict[str, str]
    address: str

    def ask(self, machine: Machine, topic: str) -> list[Event]:
        lines = machine.sh(f"QPLINK_SOCKET={self.env['QPLINK_SOCKET']} qplink {topic} --json")
        return [json.loads(line) for line in lines.splitlines()]


@contextmanager
def daemon(
    machine: Machine, number: int, settings: tuple[str, ...] = (), preload: str = ""
) -> Iterator[Daemon]:
    """One with default settings, on a port and socket of its own."""
    port = FIRST_PORT + number
    env = {"QPLINK_SOCKET": f"{FOLDER}/{number}.sock"}
    if preload:
        env["LD_PRELOAD"] = machine.library(preload)
    options = [word for option in (f"network.port={port}", *settings) for word in ("-o", option)]
    with running(machine, ["qplinkd", "-c", f"{FOLDER}/empty.conf", *options], env) as program:
        program.line(" ready on ")
        yield Daemon(program, env, f"{machine.ip}:{port}")


class Contenders:
    """Runs them by name. qplink's daemons and servers start at first use, and stay."""

    def __init__(self, caller: Machine, listener: Machine, stack: ExitStack) -> None:
        self.caller, self.listener, self.stack = caller, listener, stack
        self.set_ups: dict[frozenset[str], tuple[Daemon, Daemon]] = {}
        self.has_key = False
        for machine in caller, listener:
            machine.sh(f": >{FOLDER}/empty.conf")
        self.ports = self._port(caller, listener), self._port(listener, caller)
        # uDAPL's ucm needs LIDs, which Soft-RoCE gets from a preload.
        self.has_ucm = isinstance(caller, Guest) or self.ports[0]["link"] == "infiniband"

    @staticmethod
    def _port(machine: Machine, other: Machine) -> Event:
        with daemon(machine, 0) as scout:
            return scout.ask(machine, f"devices {other.ip}")[0]

    def run(self, name: str, count: int, window: int) -> Result:
        kind, *traits = name.split("+")
        if kind == "floor":
            return self._floor(count, frozenset(traits))
        if kind == "librdmacm":
            return self._rdmacm(count, window)
        if kind in ("kernel", "preload"):
            return self._cmtime(kind == "preload", count)
        if kind in ("scm", "ucm"):
            return self._dtestcm(kind, count, window)
        return self._qplink(kind, frozenset(traits), count, window)

    def _share_key(self) -> None:
        if not self.has_key:
            key = self.caller.sh(f"qplink keygen {FOLDER}/key >/dev/null; cat {FOLDER}/key")
            self.listener.sh(f"umask 077; printf %s {shlex.quote(key)} >{FOLDER}/key")
        self.has_key = True

    def set_up(self, traits: frozenset[str]) -> tuple[Daemon, Daemon]:
        if traits not in self.set_ups:
            settings: tuple[str, ...] = ("qp.drive=client",) if "client" in traits else ()
            if "key" in traits:
                self._share_key()
                settings += (f"security.key_file={FOLDER}/key",)
            preload = "slow-verbs.so" if "slow" in traits else ""
            number = 1 + len(self.set_ups)
            near = self.stack.enter_context(daemon(self.caller, number, settings, preload))
            far = self.stack.enter_context(daemon(self.listener, number, settings, preload))
            serve = ["qplink", "serve", "bench", "--quiet", "--json"]
            event(self.stack.enter_context(running(self.listener, serve, far.env)), "listening")
            self.set_ups[traits] = near, far
        return self.set_ups[traits]

    def _qplink(self, transport: str, traits: frozenset[str], count: int, window: int) -> Result:
        near, far = self.set_up(traits)
        argv = ["qplink", "bench", far.address, "bench", "--json", "--transport", transport]
        argv += ["--connections", str(count), "--window", str(window)]
        with running(self.caller, argv, near.env) as program:
            return result_of(program)

    def _floor(self, count: int, traits: frozenset[str]) -> Result:
        near, far = self.ports
        lid = far["address"].split("/")[1] if far["link"] == "infiniband" else 0
        path = [near["device"], near["port"], near["gid_index"], far["gid"], lid]
        env = {"LD_PRELOAD": self.caller.library("slow-verbs.so")} if "slow" in traits else {}
        argv = ["bench-floor", *map(str, [*path, count]), "own" if "own" in traits else "shared"]
        with running(self.caller, argv, env) as program:
            return result_of(program)

    def _rdmacm(self, count: int, window: int) -> Result:
        call = ["bench-rdmacm", RDMACM_PORT, self.listener.ip, str(count), str(window)]
        with running(self.listener, call[:2]) as server:
            event(server, "listening")
            with running(self.caller, call) as client:
                return result_of(client)

    def _cmtime(self, preloaded: bool, count: int) -> Result:
        """Debian's cmtime, by its own account of its connect step."""
        near, far = self.set_up(frozenset())
        argv = [*(["qplink", "run"] if preloaded else []), "cmtime", "-p", CMTIME_PORT]
        listing = "qplink list" if preloaded else "rdma resource show cm_id"
        listing = f"QPLINK_SOCKET={far.env['QPLINK_SOCKET']} {listing}"
        call = f"QPLINK_SOCKET={near.env['QPLINK_SOCKET']} {shlex.join(argv)}"
        with running(self.listener, argv, far.env):
            wait_until(lambda: CMTIME_PORT in self.listener.sh(listing), what="cmtime's listener")
            output = self.caller.sh(f"{call} -c {count} -s {self.listener.ip} 2>&1")
        step = re.search(r"^connect *: +([\d.]+)", output, re.MULTILINE)
        if not step or re.search("error|fail", output):
            raise Unmet(f"cmtime failed: {output}")
        return Result(float(step[1]), float(step[1]) / count)

    @staticmethod
    def _udapl_env(machine: Machine, port: Event, provider: str) -> dict[str, str]:
        entry = f"bench u2.0 nonthreadsafe default libdaplo{provider}.so.2 dapl.2.0"
        entry += f' "{port["device"]} {port["port"]}" ""'
        machine.sh(f"echo {shlex.quote(entry)} >{FOLDER}/dat.conf")
        link = machine.sh(
            f"ip -o address show to $(getent ahostsv4 {machine.ip} | cut -f1 -d' ' -s"
            " | head -n 1)"
        ).split()[1]
        env = {"DAT_OVERRIDE": f"{FOLDER}/dat.conf", "DAPL_SCM_NETDEV": link}
        # With its default of 500, a burst of 1,000 overruns the service QP and waits for timers.
        env.update(DAPL_UCM_QP_SIZE="2000", DAPL_UCM_CQ_SIZE="2000")
        if provider == "ucm" and isinstance(machine, Guest):
            env["LD_PRELOAD"] = machine.library("lid-adapter.so")
        return env

    def _dtestcm(self, provider: str, count: int, window: int) -> Result:
        near = self._udapl_env(self.caller, self.ports[0], provider)
        far = self._udapl_env(self.listener, self.ports[1], provider)
        argv = ["stdbuf", "-oL", "dtestcm", "-P", "bench", "-w", "-c", str(count)]
        argv += ["-b", str(window)]
        with running(self.listener, [*argv, "-s"], far) as server:
            server.line("waiting for client")
            with running(self.caller, [*argv, "-h", self.listener.ip], near) as client:
                client.line(f"ALL {count} CONNECTED")
                opening, creating, connecting = (
                    _milliseconds(client.line(label))
                    for label in (" open:", "EP create:", "Connections:")
                )
        return Result(opening + (creating + connecting) * count, creating + connecting)


def _milliseconds(line: str) -> float:
    match = re.search(r"([\d.]+) usec", line)
    if not match:
        raise Unmet(f"dtestcm gave no time in: {line}")
    return float(match[1]) / 1000
