# SPDX-License-Identifier: BSD-2-Clause
"""A host as tests see it: with daemons, and with network faults that undo themselves."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from itertools import count
from typing import Any

from .daemon import Daemon, Launch
from .system import System
from .waiting import wait_until

ROCE = "udp dport 4791"
UD_PACKETS = f"{ROCE} @th,64,8 0x64"  # by the opcode that starts a RoCE packet
TCP = "meta l4proto tcp"
EVERYTHING = ""

_table_numbers = count()


class Host(System):
    """A guest with Soft-RoCE, or a set of namespaces with a model adapter."""

    @abstractmethod
    def kill(self) -> None:
        """Cuts the power."""

    @abstractmethod
    def reboot(self) -> None:
        """Cuts the power and boots afresh."""

    @abstractmethod
    def frozen(self) -> AbstractContextManager[None]:
        """Stops the whole host: its peer meets total silence."""

    @abstractmethod
    def check_health(self) -> None:
        """Fails if something has gone wrong that no test looks for."""

    @abstractmethod
    def has_device(self, name: str = "rxe0") -> bool:
        ...

    @abstractmethod
    def add_device(self, name: str = "rxe0", link: str = "eth0") -> None:
        ...

    @abstractmethod
    def remove_device(self, name: str = "rxe0") -> None:
        ...

    @cached_property
    def _kept(self) -> dict[str, Daemon]:
        """The daemons that outlive their test, by socket."""
        return {}

    def daemon(
        self, settings: Mapping[str, object] | None = None, *, keep: bool = False, **options: Any
    ) -> Daemon:
        """Starts qplinkd. With `keep`, later tests of the module that ask for the same get it."""
        __tracebackhide__ = True
        launch = Launch(dict(settings or {}), **options)
        if kept := self._kept.get(launch.socket):
            if keep and kept.launch == launch and kept.running:
                kept.skip_output()
                return kept
            self._kept.pop(launch.socket).stop()
        daemon = Daemon(self, launch)
        daemon.start()
        if keep:
            self._kept[launch.socket] = daemon
        else:
            self._scopes[-1].callback(daemon.stop)
        return daemon

    def stop_kept_daemons(self) -> None:
        with ExitStack() as stack:
            while self._kept:
                stack.callback(self._kept.popitem()[1].stop)

    def check_kept_daemons(self) -> None:
        """Fails if one has died."""
        if not all(daemon.running for daemon in self._kept.values()):
            self.stop_kept_daemons()

    def wait_for_port(self, port: int) -> None:
        """Waits until something listens on a TCP port."""

        def listening() -> bool:
            # A table that grows while it is read may end in part of a row.
            tables = self.read("/proc/net/tcp") + self.read("/proc/net/tcp6")
            return bool(re.search(f":{port:04X} 0+:0000 0A ", tables))

        wait_until(listening, f"TCP port {port} on {self.name}")

    @contextmanager
    def changed(self, do: str, undo: str) -> Iterator[None]:
        """Runs one command on entry, and one on exit unless the host has gone down since."""
        agent = self.agent
        self.run(do, build=None)
        try:
            yield
        finally:
            if agent.connected:
                self.run(undo, build=None)

    def link(self, name: str = "eth0") -> dict[str, Any]:
        """What `ip` says of an interface and its addresses."""
        return dict(json.loads(self.run(f"ip -json address show {name}", build=None).stdout)[0])

    def netem(self, rule: str, link: str = "eth0") -> AbstractContextManager[None]:
        """Impairs what this host sends, as in "loss 5% delay 2ms"."""
        where = f"dev {link} root"
        return self.changed(f"tc qdisc add {where} netem {rule}", f"tc qdisc delete {where}")

    def drop(
        self, match: str = EVERYTHING, link: str | None = None
    ) -> AbstractContextManager[None]:
        """Drops arriving packets that fit an nftables match; a drop on output would fail QPs."""
        table = f"inet lab{next(_table_numbers)}"
        chain = f"type filter hook input priority 0; iifname {link or '!= lo'} {match} drop;"
        return self.changed(
            f"nft 'table {table} {{ chain input {{ {chain} }}; }}'", f"nft delete table {table}"
        )

    @contextmanager
    def mtu(self, size: int, link: str = "eth0") -> Iterator[None]:
        before = self.link(link)["mtu"]
        with self.changed(f"ip link set {link} mtu {size}", f"ip link set {link} mtu {before}"):
            yield

    def address(self, prefix: str, link: str = "eth0") -> AbstractContextManager[None]:
        """Adds an address such as "192.0.2.11/24". Its GID follows a moment later."""
        return self.changed(*_address_commands(prefix, link))

    def without_address(self, prefix: str, link: str = "eth0") -> AbstractContextManager[None]:
        return self.changed(*reversed(_address_commands(prefix, link)))

    @contextmanager
    def second_device(self, prefix: str, name: str = "rxe1", number: int = 1) -> Iterator[str]:
        """Adds an RDMA device on a new link, such as lab1, which reaches only the other host's."""
        agent, link = self.agent, f"lab{number}"
        # A tunnel, because rxe0 would take in the addresses of any link that is stacked on eth0.
        tunnel = f"vxlan id {number} remote 192.0.2.{3 - self.number} dstport 4789"
        with self.changed(f"ip link add {link} up type {tunnel}", f"ip link delete {link}"):
            self.run(_address_commands(prefix, link)[0])
            self.add_device(name, link)
            try:
                # Processes started in the block end with it, or they would block the removal.
                with self.scope():
                    # Otherwise each link would answer for the other's address too.
                    self.write("/proc/sys/net/ipv4/conf/all/arp_ignore", "1")
                    yield name
            finally:
                if agent.connected:
                    self.remove_device(name)

    @contextmanager
    def without_device(self) -> Iterator[None]:
        """Takes rxe0 away."""
        agent = self.agent
        self.stop_kept_daemons()
        try:
            self.remove_device()
            yield
        finally:
            if agent.connected and not self.has_device():
                self.add_device()


def _address_commands(prefix: str, link: str) -> tuple[str, str]:
    what = f"{prefix} dev {link}"
    return f"ip address add {what}{' nodad' if ':' in prefix else ''}", f"ip address delete {what}"
