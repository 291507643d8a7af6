# SPDX-License-Identifier: BSD-2-Clause
"""A pair of daemons and applications for each transport, so that both meet one fault at once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from lab import Daemon, Host, Pair, together

from .puppet import Conn, Listener, Puppet, connect

PEER_TIMEOUT = 2
PORTS = {"tcp": 7620, "ud": 7621}

# The short idle time leaves the ud lane without a TCP channel, as it is in the long run.
SETTINGS = {"peers.timeout": f"{PEER_TIMEOUT}s", "network.idle_timeout": "200ms"}


def outlast_peer_timeout(times: float = 2) -> None:
    """That nothing is reported can only be shown by giving it the time."""
    time.sleep(times * PEER_TIMEOUT)


class Side:
    """A host's daemon, and an application of it."""

    daemon: Daemon
    app: Puppet

    def __init__(self, host: Host, transport: str) -> None:
        self.host = host
        self.transport = transport

    def start(self, settings: Mapping[str, object], keep: bool = False, **options: Any) -> None:
        self.daemon = self.host.daemon(
            {**SETTINGS, "network.port": PORTS[self.transport], **settings},
            socket=f"/run/qplink/{self.transport}.sock",
            keep=keep,
            **options,
        )
        self.app = self.another_app()

    def another_app(self) -> Puppet:
        return Puppet(self.host, transport=self.transport, env=self.daemon.env)


class Lane:
    """`near`, on host a, calls `far`, on host b."""

    def __init__(self, pair: Pair, transport: str) -> None:
        self.transport = transport
        self.near, self.far = (Side(host, transport) for host in pair)

    def connect(
        self, client: Puppet | None = None, server: Puppet | None = None, **options: Any
    ) -> tuple[Conn, Conn]:
        """Gives `options` to both connect and accept."""
        listener: Listener = (server or self.far.app).listen()
        ends = connect(client or self.near.app, listener, options, options)
        listener.close()
        return ends


class Lanes:
    def __init__(
        self, pair: Pair, settings: Mapping[str, object] | None = None, keep: bool = True
    ) -> None:
        self._lanes = [Lane(pair, transport) for transport in PORTS]

        def start(host: Host) -> None:
            for side in self.sides(host):
                side.start(settings or {}, keep)

        pair.each(start)

    def __iter__(self) -> Iterator[Lane]:
        return iter(self._lanes)

    def sides(self, *hosts: Host) -> list[Side]:
        return [side for lane in self for side in (lane.near, lane.far) if side.host in hosts]

    def each(self, action: Callable[[Lane], Any]) -> list[Any]:
        return together(*(partial(action, lane) for lane in self))

    def kill_daemons(self, *hosts: Host) -> None:
        together(*(side.daemon.kill for side in self.sides(*hosts)))

    def start_daemons(self, *hosts: Host) -> None:
        together(*(side.daemon.start for side in self.sides(*hosts)))
