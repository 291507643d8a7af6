# SPDX-License-Identifier: BSD-2-Clause
"""Times both ends' work on one guest whose clock counts instructions, and counts its events."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath

from guests import open_counted_guest
from lab import Unmet

PATIENCE = 3600.0
WARMTHS = ("cold", "warm")

# Each contender's figures, by work, warmth and contender.
Results = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Work:
    connections: int
    window: int  # 0: a mesh, with `connections` ranks
    firmware: bool
    targets: tuple[float, float] | None  # cold and warm, as shares of librdmacm's cold time


WORKS = {
    "hundred": Work(1000, 100, False, (0.45, 0.20)),
    "single": Work(200, 1, False, (0.75, 0.40)),
    "hundred+firmware": Work(1000, 100, True, (0.10, 0.05)),
    "single+firmware": Work(200, 1, True, (0.65, 0.25)),
    "ranks": Work(64, 0, False, None),
    "ranks+firmware": Work(64, 0, True, None),
}
# "qplink" is `qplink bench` with `qplink serve`, and "plain" is plain.c.
CONTENDERS = (
    "librdmacm",
    *(f"{program}+{transport}" for program in ("qplink", "plain") for transport in ("tcp", "ud")),
    "plain+tcp+client",
)


def _runs(works: list[str], contenders: list[str]) -> Iterator[str]:
    """Lines for counted.sh. Counting takes time, so it has runs of its own."""
    for title, warmth, name in product(works, WARMTHS, contenders):
        work = WORKS[title]
        program, transport, drive = (*name.split("+"), "", "")[:3]
        if not work.window and (program == "qplink" or drive):
            continue
        for counts in range(1 if work.firmware or not work.window or program == "qplink" else 2):
            words = [f"{title}/{warmth}/{name}", program, transport or "-"]
            flags = (work.connections, work.window, warmth == "warm", work.firmware, counts)
            words += [*(str(int(flag)) for flag in flags), drive and f"qp.drive={drive}"]
            yield " ".join(words) + "\n"


def _parse(output: str) -> Results:
    results: Results = {}
    for part in f"\n{output}".split("\nrun ")[1:]:
        name, *lines = part.splitlines()
        events = {event.pop("event"): event for event in map(json.loads, lines)}
        if events["bench"]["failed"]:
            raise Unmet(f"{events['bench']['failed']} connections of {name} failed")
        key = "p50_ms" if WORKS[name.split("/")[0]].window == 1 else "total_ms"
        results.setdefault(name, {}).update(events.get("counts", {"ms": events["bench"][key]}))
    return results


def measure(works: list[str], contenders: list[str]) -> Results:
    with open_counted_guest() as guest:
        guest.store("/tmp/counted.sh", Path(__file__).with_suffix(".sh").read_bytes())
        build = PurePosixPath(guest.library("slow-verbs.so")).parents[1]
        runs = "".join(_runs(works, contenders))
        done = guest.run(["bash", "/tmp/counted.sh", build, guest.ip], stdin=runs, timeout=PATIENCE)
    return _parse(done.stdout)


def table(results: Results) -> Iterator[str]:
    yield f"{'':<40}{'ms':>9}{'share':>7}{'target':>14}  wake-ups, calls, packets"
    for name, figures in results.items():
        title, warmth, contender = name.split("/")
        line = f"{name:<40}{figures['ms']:>9.3f}"
        if theirs := results.get(f"{title}/cold/librdmacm"):
            share = figures["ms"] / theirs["ms"]
            targets, verdict = WORKS[title].targets, ""
            if targets and contender != "librdmacm" and not contender.endswith("+client"):
                target = targets[WARMTHS.index(warmth)]
                verdict = f"{'met' if share <= target else 'MISSED'} ({target:.2f})"
            line += f"{share:>7.3f}{verdict:>14}"
        counts = [figures[key] for key in ("wake_ups", "system_calls", "packets") if key in figures]
        yield f"{line}  {', '.join(f'{count:.1f}' for count in counts)}".rstrip()
