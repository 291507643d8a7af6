# SPDX-License-Identifier: BSD-2-Clause
"""What a daemon says of itself, through the qplink command or, faster, through a puppet."""

import re
from typing import Any

from lab import Event, Host, Unmet, wait_until

from .puppet import Puppet

Asker = Host | Puppet

HELD = ("listeners", "connections", "handshakes", "closing", "orphans", "verbs_files")


def rows(host: Asker, topic: str, **options: Any) -> list[Event]:
    if isinstance(host, Puppet):
        return list(host.call("query", topic=topic)["rows"])
    return host.run(["qplink", topic, "--json"], **options).events


def status(host: Asker, **options: Any) -> Event:
    return rows(host, "status", **options)[0]


def connections_made(host: Host) -> int:
    """How many have become ready since the daemon's start."""
    counts = re.findall(
        r"^qplink_handshake_seconds_count\S* (\d+)", host.run("qplink metrics").stdout, re.M
    )
    return sum(map(int, counts))


def fabric_address(host: Asker) -> str:
    return str(next(row["address"] for row in rows(host, "devices") if row.get("address")))


def wait_for_status(host: Asker, env: dict[str, str] | None = None, **wanted: int) -> Event:
    """Waits until `qplink status` shows these numbers."""
    __tracebackhide__ = True
    seen: Event = {}

    def shown() -> bool:
        seen.update(status(host, env=env))
        return all(seen[key] == value for key, value in wanted.items())

    try:
        wait_until(shown)
    except Unmet:
        raise Unmet(f"the daemon of {host} shows {seen}, not {wanted}") from None
    return seen


def wait_until_empty(host: Asker, env: dict[str, str] | None = None, **but: int) -> None:
    """Waits until the daemon holds nothing for any application, but for the numbers given."""
    __tracebackhide__ = True
    wait_for_status(host, env, **(dict.fromkeys(HELD, 0) | but))
