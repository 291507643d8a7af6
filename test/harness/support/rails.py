# SPDX-License-Identifier: BSD-2-Clause
"""Hosts with a second rail."""

from collections.abc import Mapping

from lab import Event, Host, wait_until

from .puppet import Listener, Puppet
from .status import rows

RAIL_A, RAIL_B = "198.51.100.1", "198.51.100.2"


def start(
    a: Host, b: Host, transport: str, settings: Mapping[str, object] | None = None
) -> tuple[Puppet, Listener]:
    """Starts both daemons, a caller on `a` and a listener on `b`."""
    for host in (a, b):
        host.daemon(settings)
    return Puppet(a, transport=transport), Puppet(b).listen()


def await_rail(*apps: Puppet, network: str = "198.51.100.") -> None:
    for app in apps:
        wait_until(lambda: f"::ffff:{network}" in str(rows(app, "devices")), "the GID")


def start_on_rails(
    a: Host, b: Host, transport: str, settings: Mapping[str, object] | None = None
) -> tuple[Puppet, Listener]:
    client, listener = start(a, b, transport, settings)
    await_rail(client, listener.puppet)
    return client, listener


def listed(app: Puppet) -> list[Event]:
    """The connections that `qplink list` shows, without the listeners."""
    return [row for row in rows(app, "list") if "qpn" in row]
