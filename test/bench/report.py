# SPDX-License-Identifier: BSD-2-Clause
"""A benchmark's results as tables, as ratios against the targets, and as a chart."""

from collections.abc import Iterator
from statistics import median
from typing import Any

# Milliseconds of each round, by work and contender.
Times = dict[str, dict[str, list[float]]]

PEERS = ("librdmacm", "scm", "ucm")


def table(times: Times) -> Iterator[str]:
    for work, contenders in times.items():
        yield f"\n{work:<20}{'median ms':>12}{'fastest':>10}{'slowest':>10}"
        for name, rounds in contenders.items():
            yield f"  {name:<18}{median(rounds):>12.1f}{min(rounds):>10.1f}{max(rounds):>10.1f}"


def targets(times: Times) -> Iterator[dict[str, Any]]:
    """Each is qplink's median over another, from the same run."""
    middle = {(w, n): median(rounds) for w, each in times.items() for n, rounds in each.items()}
    lossy = [("loss", name) for name in PEERS if ("loss", name) in middle]
    best_peer = min(lossy, key=middle.__getitem__, default=("loss", "none"))
    goals = [(("cmtime", "preload"), ("cmtime", "kernel"), 1 / 3)]
    for name in "tcp", "ud":
        goals += [
            (("all", name), ("all", "floor"), 1.5),
            (("all", name), ("all", "ucm"), 1 / 2),
            (("all", name), ("all", "librdmacm"), 1 / 5),
            (("hundred", name), ("hundred", "floor"), 2),
            (("single", name), ("single", "librdmacm"), 1 if name == "tcp" else 0.8),
            (("loss", name), best_peer, 1 / 4),
            (("many", name), ("all", name), 12),
            (("slow", f"{name}+slow"), ("slow", "floor+slow"), 1 / 2),
            (("all", f"{name}+key"), ("all", name), 1.15),
        ]
    for ours, theirs, limit in goals:
        if ours in middle and theirs in middle:
            ratio = middle[ours] / middle[theirs]
            what = f"{'/'.join(ours)} over {'/'.join(theirs)}"
            yield {"what": what, "ratio": ratio, "limit": limit, "met": ratio <= limit}


LABELS = {
    "floor": "The verbs calls alone",
    "ud": "qplink, ud",
    "tcp": "qplink, tcp",
    "ucm": "uDAPL ucm",
    "scm": "uDAPL scm",
    "librdmacm": "librdmacm",
}


def headline(times: Times) -> dict[str, list[float]]:
    """The rounds that the chart shows."""
    return {name: rounds for name, rounds in times.get("all", {}).items() if name in LABELS}


def chart(rounds: dict[str, list[float]], machine: str) -> str:
    """Bars for the medians and whiskers for the spread, as SVG."""
    names = sorted(rounds, key=lambda name: median(rounds[name]))
    left, row, top = 170, 30, 56
    scale = 440 / max(max(rounds[name]) for name in names)
    height = top + row * len(names) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{height}"'
        ' font-family="sans-serif" font-size="14" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22" font-weight="bold">Time to make 1,000 connections</text>',
        f'<text x="12" y="41" font-size="12" fill="#555">{machine}; median and range</text>',
    ]
    for index, name in enumerate(names):
        y, middle = top + row * index, median(rounds[name])
        low, high = (left + pick(rounds[name]) * scale for pick in (min, max))
        colour = "#1f6fb2" if name in ("tcp", "ud") else "#b5b5b5"
        parts += [
            f'<text x="{left - 8}" y="{y + 16}" text-anchor="end">{LABELS[name]}</text>',
            f'<rect x="{left}" y="{y}" width="{middle * scale:.0f}" height="22" fill="{colour}"/>',
            f'<path d="M{low:.0f} {y + 11}H{high:.0f}" stroke="#222"/>',
            f'<text x="{high + 8:.0f}" y="{y + 16}">{middle / 1000:.2f} s</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
