# SPDX-License-Identifier: BSD-2-Clause
"""./run bench: times qplink against its peers and the floor, interleaved, in one boot."""

import argparse
import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import counted
import footprint
import report
from contenders import Contenders
from hosts import Guest, Machine, open_machines, settle
from lab import LabError, Unmet, build_folder


@dataclass(frozen=True)
class Work:
    connections: int
    window: int
    contenders: tuple[str, ...]
    loss: bool = False


QPLINK = ("tcp", "ud")
VARIANTS = tuple(f"{name}+{way}" for way in ("client", "key", "client+key") for name in QPLINK)
WORKS = {
    "all": Work(1000, 1000, ("floor", *QPLINK, *VARIANTS, *report.PEERS)),
    "hundred": Work(1000, 100, ("floor", *QPLINK, *report.PEERS)),
    "single": Work(200, 1, (*QPLINK, "tcp+client", "ud+client", *report.PEERS)),
    "loss": Work(1000, 1000, (*QPLINK, *report.PEERS), loss=True),
    "many": Work(10_000, 10_000, QPLINK),
    "slow": Work(1000, 1000, ("floor+slow", "tcp+slow", "ud+slow")),
    "cmtime": Work(1000, 1000, ("floor+own", "kernel", "preload")),
}
CLOCKS = ("counted", "wall")
FOOTPRINTS = ("held", "mesh", "flood")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--clock", nargs="+", choices=CLOCKS, help="default: both, or wall on hosts"
    )
    everything = list(dict.fromkeys([*WORKS, *FOOTPRINTS, *counted.WORKS]))
    parser.add_argument("--work", nargs="+", choices=everything, default=everything)
    names = sorted(
        {name for work in WORKS.values() for name in work.contenders} | {*counted.CONTENDERS}
    )
    parser.add_argument(
        "--only", nargs="+", choices=names, metavar="CONTENDER", help="such as floor ud+key"
    )
    parser.add_argument("--hosts", nargs=2, metavar=("CALLER", "LISTENER"), help="not guests")
    parser.add_argument("--shell", default="ssh", help="what runs a command on those hosts")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.hosts and "counted" in (arguments.clock or ()):
        parser.error("only a guest has the counted clock")
    arguments.clock = arguments.clock or (["wall"] if arguments.hosts else CLOCKS)
    return arguments


def run_once(contenders: Contenders, work: Work, name: str) -> float:
    machines = contenders.caller, contenders.listener
    with ExitStack() as stack:
        for machine in machines:
            if work.loss and isinstance(machine, Guest):
                stack.enter_context(machine.host.netem("loss 1% limit 100000"))
        settle(machines)
        result = contenders.run(name, work.connections, work.window)
    if result.failed:
        raise Unmet(f"{result.failed} connections of {name} failed")
    return result.each_ms if work.window == 1 else result.total_ms


def choose_runs(arguments: argparse.Namespace, has_ucm: bool) -> list[tuple[str, str]]:
    """The networks of real hosts are not ours to impair."""
    return [
        (title, name)
        for title, work in WORKS.items()
        if title in arguments.work and not (work.loss and arguments.hosts)
        for name in work.contenders
        if name in (arguments.only or [name]) and (has_ucm or name != "ucm")
    ]


def time_all(machines: tuple[Machine, Machine], arguments: argparse.Namespace) -> report.Times:
    times: report.Times = {}
    with ExitStack() as stack:
        contenders = Contenders(*machines, stack)
        runs = choose_runs(arguments, contenders.has_ucm)
        # Unmeasured, to fill the page cache, and under emulation the translator's.
        for name in dict.fromkeys(name for _, name in runs):
            contenders.run(name, 100, 100)
        for number in range(1, arguments.rounds + 1):
            for title, name in runs:
                took = run_once(contenders, WORKS[title], name)
                times.setdefault(title, {}).setdefault(name, []).append(took)
                print(f"round {number}: {title:<8}{name:<16}{took:>9.1f} ms", file=sys.stderr)
    return times


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    with open_machines(arguments.hosts, arguments.shell) as machines:
        kind = " and ".join(arguments.hosts or ["Soft-RoCE under emulation"])
        times = time_all(machines, arguments)
        footprints = {}
        for name in (name for name in QPLINK if name in (arguments.only or QPLINK)):
            if "held" in arguments.work:
                footprints[f"held/{name}"] = footprint.held(*machines, name)
            if "mesh" in arguments.work:
                footprints[f"mesh/{name}"] = footprint.all_to_all(machines[0], name)
            if "flood" in arguments.work:
                footprints[f"flood/{name}"] = footprint.flood(*machines, name)
            settle(machines)
        return {
            "machine": f"{kind}, Linux {machines[0].sh('uname -r').strip()}",
            "times_ms": times,
            "targets": list(report.targets(times)),
            "footprints": footprints,
        }


def show(results: dict[str, Any]) -> None:
    print(results["machine"], *report.table(results["times_ms"]), "", sep="\n")
    for target in results["targets"]:
        verdict = "met" if target["met"] else "MISSED"
        print(f"{target['what']:<42}{target['ratio']:>6.2f}  {verdict} ({target['limit']:g})")
    for name, figures in results["footprints"].items():
        print(f"{name}:", ", ".join(f"{key} {value:.0f}" for key, value in figures.items()))


def run_counted(arguments: argparse.Namespace) -> None:
    results = counted.measure(
        [title for title in counted.WORKS if title in arguments.work],
        [name for name in counted.CONTENDERS if name in (arguments.only or [name])],
    )
    print(
        "On the counted clock, as shares of librdmacm's cold time",
        *counted.table(results),
        sep="\n",
    )
    path = build_folder() / "bench-counted.json"
    path.write_text(json.dumps(results, indent=1) + "\n")
    print(f"Results are in {path}.\n", flush=True)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if "counted" in arguments.clock:
            run_counted(arguments)
        if "wall" not in arguments.clock:
            return 0
        results = measure(arguments)
    except (LabError, Unmet, subprocess.CalledProcessError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    show(results)
    folder = build_folder()
    (folder / "bench.json").write_text(json.dumps(results, indent=1) + "\n")
    print(f"Results are in {folder}/bench.json.")
    if headline := report.headline(results["times_ms"]):
        (folder / "bench.svg").write_text(report.chart(headline, results["machine"]))
        print("The chart is beside them, in bench.svg.")
    if failing := [name for name, figures in results["footprints"].items() if figures["failed"]]:
        print(f"bench: connections failed in {', '.join(failing)}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
