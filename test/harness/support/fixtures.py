# SPDX-License-Identifier: BSD-2-Clause
"""A client and a server, with each way of moving the QP and over each native transport."""

from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from lab import Daemon, Host, Pair, Process

from .puppet import Listener, Puppet
from .rails import RAIL_A, RAIL_B
from .status import wait_until_empty
from .trap import trap_env


@dataclass
class Ends:
    drive: str
    daemons: dict[Host, Daemon]
    puppets: dict[Host, Puppet]

    def mover(self, host: Host) -> Process:
        """The process that makes the RTR and RTS calls for this host's puppet."""
        return self.daemons[host].process if self.drive == "daemon" else self.puppets[host].process


@pytest.fixture(scope="module", params=["daemon", "client"])
def _running_ends(request: pytest.FixtureRequest, pair: Pair) -> Iterator[Ends]:
    ends = Ends(request.param, {}, {})

    def start(host: Host) -> None:
        env = trap_env(host)
        ends.daemons[host] = host.daemon({"qp.drive": ends.drive}, env=env)
        ends.puppets[host] = Puppet(host, "alice" if host is pair.a else "bob", env=env)

    with pair.a.scope(), pair.b.scope():
        pair.each(start)
        yield ends


@pytest.fixture(params=["tcp", "ud"])
def transport(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def ends(_running_ends: Ends, pair: Pair, transport: str) -> Iterator[Ends]:
    """Fails the test if a daemon still holds anything once its applications have closed all."""
    puppets = _running_ends.puppets
    for host in pair:
        puppets[host].transport = transport
        _running_ends.daemons[host].process.skip_output()
    with pair.a.scope(), pair.b.scope():
        yield _running_ends
    pair.each(lambda host: puppets[host].reset())
    pair.each(lambda host: wait_until_empty(puppets[host]))


@pytest.fixture
def client(ends: Ends, a: Host) -> Puppet:
    return ends.puppets[a]


@pytest.fixture
def server(ends: Ends, b: Host) -> Puppet:
    return ends.puppets[b]


@pytest.fixture
def listener(server: Puppet) -> Listener:
    return server.listen()


@pytest.fixture
def rails(a: Host, b: Host) -> Iterator[None]:
    with a.second_device(f"{RAIL_A}/24"), b.second_device(f"{RAIL_B}/24"):
        yield
