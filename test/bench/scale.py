# SPDX-License-Identifier: BSD-2-Clause
"""Connects daemons all to all on model adapters, and says what each costs for its peers."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from math import comb
from statistics import fmean

from lab import Daemon, LabError, Unmet, build_folder
from namespaces import Cluster

# NODES_MAX in mesh.c, and what a host's agent can run besides the mesh and a query.
DAEMONS_MAX = 1000
FIRST_PORT = 17620
# Several times what the model needs. One that cannot keep up with the checks would never finish.
PATIENCE_SECONDS = 10
PATIENCE_FOR_A_PAIR = 0.01
SETTLE_SECONDS = 3
IDLE_SECONDS = 10

Figures = dict[str, float]

OF_THE_RUN = {
    "connections": "Connections",
    "failed": "Failed",
    "wall_s": "Time to connect, s",
    "model_busy_connecting": "The model is busy connecting, %",
    "model_busy_idle": "The model is busy when idle, %",
}
OF_A_DAEMON = {
    "connect_cpu_ms": "CPU to connect, ms",
    "rss_kib": "Resident, KiB",
    "pss_kib": "Pss, KiB",
    "private_kib": "Private, KiB",
    "more_private_kib": "Private gained, KiB",
    "descriptors": "Descriptors",
    "more_descriptors": "Descriptors gained",
    "idle_messages": f"Messages and checks in {IDLE_SECONDS} idle s",
    "idle_checks": "Of those, checks",
    "idle_cpu_ms": f"CPU in {IDLE_SECONDS} idle s, ms",
}


def cpu(daemon: Daemon) -> Figures:
    """Its workers last as long as it does, so no thread's time is lost."""
    tasks = f"/proc/{daemon.pid}/task"
    lines = (daemon.host.read(f"{tasks}/{task}/schedstat") for task in daemon.host.listdir(tasks))
    return {"cpu_ms": sum(int(line.split()[0]) for line in lines) / 1e6}


def holdings(daemon: Daemon) -> Figures:
    lines = daemon.host.read(f"/proc/{daemon.pid}/smaps_rollup").splitlines()[1:]
    kib = {name: int(size) for name, size, _ in map(str.split, lines)}
    return {
        "rss_kib": kib["Rss:"],
        "pss_kib": kib["Pss:"],
        "private_kib": kib["Private_Clean:"] + kib["Private_Dirty:"],
        "descriptors": daemon.descriptors(),
    }


def status(daemon: Daemon) -> Figures:
    return daemon.host.run("qplink status --json", env=daemon.env).events[0]


def traffic(daemon: Daemon) -> Figures:
    figures = status(daemon)
    checks = figures["path_checks"]
    return {"messages": figures["messages_sent"] + checks, "checks": checks}


def gained(prefix: str, before: Figures, after: Figures, factor: float = 1) -> Figures:
    return {f"{prefix}_{name}": (after[name] - before[name]) * factor for name in before}


def while_idle(daemons: list[Daemon], read: Callable[[Daemon], Figures]) -> list[Figures]:
    """Each daemon has an interval of its own, since reading them all takes time."""
    first = [(read(daemon), time.monotonic()) for daemon in daemons]
    growth = []
    for daemon, (before, began) in zip(daemons, first):
        time.sleep(max(0, began + IDLE_SECONDS - time.monotonic()))
        after = read(daemon)
        growth.append(gained("idle", before, after, IDLE_SECONDS / (time.monotonic() - began)))
    return growth


class Stopwatch:
    """The model is a thread of this process, so this process's CPU time is mostly the model's."""

    def __init__(self) -> None:
        self._began, self._cpu = time.monotonic(), time.process_time()

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def percent_busy(self) -> float:
        return 100 * (time.process_time() - self._cpu) / self.seconds()


def connect_and_rest(daemons: list[Daemon], transport: str) -> tuple[Figures, list[Figures]]:
    nodes = [f"{d.socket}={d.host.ip}:{d.launch.settings['network.port']}" for d in daemons]
    fresh = [holdings(daemon) for daemon in daemons]
    fresh_cpu = [cpu(daemon) for daemon in daemons]

    watch = Stopwatch()
    mesh = daemons[0].host.start(["bench-mesh", transport, "pairs", *nodes])
    patience = PATIENCE_SECONDS + PATIENCE_FOR_A_PAIR * comb(len(daemons), 2)
    connections = mesh.expect("mesh", timeout=patience)["connections"]
    run = {"wall_s": watch.seconds(), "model_busy_connecting": watch.percent_busy()}
    each = [gained("connect", before, cpu(daemon)) for daemon, before in zip(daemons, fresh_cpu)]

    time.sleep(SETTLE_SECONDS)
    # One after the other, so that answering the queries does not count as idle work.
    idle_traffic = while_idle(daemons, traffic)
    watch = Stopwatch()
    idle_cpu = while_idle(daemons, cpu)
    run["model_busy_idle"] = watch.percent_busy()

    for index, daemon in enumerate(daemons):
        held = holdings(daemon)
        each[index] |= held | gained("more", fresh[index], held)
        each[index] |= idle_traffic[index] | idle_cpu[index]
    # A connection that was made and has ended since counts as failed too.
    ready = sum(status(daemon)["connections"] for daemon in daemons) // 2
    run |= {"connections": connections, "failed": connections - ready}
    for line in mesh.stderr.splitlines()[:3]:
        print(line, file=sys.stderr)
    return run, each


def measure(transport: str, count: int, settings: dict[str, str]) -> Figures:
    """The figures of the run, those of the mean daemon, and the highest of any."""
    with Cluster("plain") as cluster:
        host = cluster.add_host()
        daemons = [
            host.daemon({**settings, "network.port": port}, socket=f"/run/qplink/{port}.sock")
            for port in range(FIRST_PORT, FIRST_PORT + count)
        ]
        figures, each = connect_and_rest(daemons, transport)
        host.check_health()
    for name in OF_A_DAEMON:
        figures[name] = fmean(daemon[name] for daemon in each)
        figures[f"most_{name}"] = max(daemon[name] for daemon in each)
    return figures


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(transport: str, sizes: dict[int, Figures]) -> None:
    rows = [[f"Daemons on `{transport}`", *map(str, sizes)], ["---"] * (len(sizes) + 1)]
    for name, title in OF_THE_RUN.items():
        rows.append([title, *(number(figures[name]) for figures in sizes.values())])
    for name, title in OF_A_DAEMON.items():
        cells = (f"{number(f[name])} ({number(f[name] / (n - 1))})" for n, f in sizes.items())
        rows.append([title, *cells])
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run scale", description=__doc__)
    parser.add_argument("--daemons", nargs="+", type=int, default=[4, 8, 16, 32], metavar="N")
    parser.add_argument("--only", nargs="+", choices=("tcp", "ud"), default=["tcp", "ud"])
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="KEY=VALUE", help="settings of every daemon"
    )
    arguments = parser.parse_args()
    if not all(2 <= count <= DAEMONS_MAX for count in arguments.daemons):
        parser.error(f"--daemons takes numbers from 2 to {DAEMONS_MAX}")
    if not all("=" in setting for setting in arguments.set):
        parser.error("--set takes KEY=VALUE")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    settings = dict(setting.split("=", 1) for setting in arguments.set)
    results: dict[str, dict[int, Figures]] = {transport: {} for transport in arguments.only}
    path = build_folder() / "scale.json"
    try:
        for count in arguments.daemons:
            for transport, sizes in results.items():
                print(f"{count} daemons on {transport}", file=sys.stderr)
                sizes[count] = measure(transport, count, settings)
    except (LabError, Unmet) as error:
        print(f"scale: {error}", file=sys.stderr)
        print("If the model could not keep up, try --set peers.timeout=1h.", file=sys.stderr)
        return 1
    finally:
        # A size that does not fit must not cost the results of the smaller ones.
        if measured := {transport: sizes for transport, sizes in results.items() if sizes}:
            path.write_text(json.dumps({"settings": settings, **measured}, indent=1) + "\n")
            for transport, sizes in measured.items():
                print_table(transport, sizes)
            print(f"\nA daemon's figures are means, and in brackets for each peer. See {path}.")
    return int(any(f["failed"] for sizes in results.values() for f in sizes.values()))


if __name__ == "__main__":
    sys.exit(main())
