# SPDX-License-Identifier: BSD-2-Clause
"""Runs cm-transcript, a librdmacm program that prints all that it sees as key=value lines."""

from collections import defaultdict
from typing import Any

from lab import Host, Process

RESOLVED = "ADDR_RESOLVED 0, ROUTE_RESOLVED 0"


def read(part: str, process: Process) -> dict[str, str]:
    transcript = defaultdict(list)
    for line in process.stdout.splitlines():
        key, value = line.split("=", 1)
        transcript[f"{part}.{key}"].append(value)
    return {key: ", ".join(values) for key, values in transcript.items()}


def converse(a: Host, b: Host, prefix: str, listeners_prefix: str, **how: Any) -> dict[str, str]:
    listener = b.start(f"{listeners_prefix} cm-transcript listener {b.ip}", **how)
    listener.expect_line("^listening$")
    caller = a.run(f"{prefix} cm-transcript caller {b.ip}", **how)
    assert listener.wait() == 0
    return read("listener", listener) | read("caller", caller)


def play(a: Host, b: Host, prefix: str, **how: Any) -> dict[str, str]:
    seen = converse(a, b, prefix, prefix, **how)
    calls = a.run(f"{prefix} cm-transcript calls {a.ip}", **how)
    return seen | read("calls", calls)
