# SPDX-License-Identifier: BSD-2-Clause
"""Devices, their ports and GID tables, and the networks that they are plugged into."""

from __future__ import annotations

import errno
from collections import Counter
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from functools import cache
from itertools import count
from typing import TYPE_CHECKING

from .profiles import Profile
from .verbs import Event, GidType, LinkLayer, QpType, Refused, mtu_bytes

if TYPE_CHECKING:
    from .objects import Context
    from .qp import Qp

LINK_LOCAL = 0xFE80 << 112
DEFAULT_PKEY = 0xFFFF
MTU_4096 = 5

_guids = count(0x0002C90300000010, 0x10)


@cache
def _guid_of(host: str, name: str) -> int:
    """An adapter keeps its GUID when its host reboots."""
    return next(_guids)


_lids = count(100)


def gid_of(address: str) -> int:
    ip = ip_address(address)
    return int(ip) | (0xFFFF << 32 if isinstance(ip, IPv4Address) else 0)


def is_ipv4(gid: int) -> bool:
    return IPv6Address(gid).ipv4_mapped is not None


@dataclass(eq=False)
class Network:
    """Ports reach each other only if they are on the same one."""

    name: str
    ports: list[Port] = field(default_factory=list)
    # The rest is for InfiniBand: a subnet, the smallest MTU of its links, and a router out of it.
    prefix: int = LINK_LOCAL
    mtu: int = MTU_4096
    router_lid: int = 0
    routes_to: Network | None = None


@dataclass(eq=False)
class Interface:
    """The Ethernet interface that a RoCE GID belongs to."""

    index: int
    mac: int
    mtu: int = 1500

    @property
    def eui64(self) -> int:
        """The interface id of its default GID: addrconf_ifid_eui48 in include/net/addrconf.h."""
        return ((self.mac >> 24) << 40 | 0xFFFE << 24 | self.mac & 0xFFFFFF) ^ 2 << 56


@dataclass(frozen=True)
class GidEntry:
    gid: int
    type: GidType
    interface: Interface | None


class Port:
    def __init__(self, device: Device, network: Network, interface: Interface | None) -> None:
        self.device = device
        self.number = len(device.ports) + 1
        self.network = network
        self.interface = interface
        self.active = True
        self.lid = device.profile.ethernet_lid if self.is_ethernet else next(_lids)
        self.sm_lid = 0
        self.pkeys = [DEFAULT_PKEY]
        self.gids: dict[int, GidEntry] = {}
        # While a count is above 0, what arrives from QPs of that type on other hosts is dropped.
        self.drops: Counter[QpType] = Counter()
        # The share of what it sends to other hosts that is lost.
        self.loss = 0.0
        device.ports.append(self)
        network.ports.append(self)
        port_guid = interface.eui64 if interface else device.guid + self.number
        self._add_gid(network.prefix | port_guid, interface)

    @property
    def active_mtu(self) -> int:
        if not self.interface:
            return MTU_4096
        room = self.interface.mtu - self.device.profile.mtu_headers
        return max(code for code in range(1, 6) if code == 1 or mtu_bytes(code) <= room)

    @property
    def is_ethernet(self) -> bool:
        return self.device.profile.link_layer == LinkLayer.ETHERNET

    def _add_gid(self, gid: int, interface: Interface | None) -> None:
        """Each type takes the first free slot: add_roce_gid's callers in core/cache.c."""
        for kind in self.device.profile.gid_types:
            slot = next(index for index in count() if index not in self.gids)
            self.gids[slot] = GidEntry(gid, kind, interface)

    def add_address(self, address: str, interface: Interface | None = None) -> None:
        self._add_gid(gid_of(address), interface or self.interface)
        self.tell(Event.GID_CHANGE)

    def remove_address(self, address: str) -> None:
        gid = gid_of(address)
        self.gids = {slot: entry for slot, entry in self.gids.items() if entry.gid != gid}
        self.tell(Event.GID_CHANGE)

    def set_pkeys(self, *pkeys: int) -> None:
        self.pkeys = list(pkeys)
        self.tell(Event.PKEY_CHANGE)

    def set_active(self, active: bool) -> None:
        self.active = active
        self.tell(Event.PORT_ACTIVE if active else Event.PORT_ERR)

    def gid(self, slot: int) -> GidEntry:
        """As rdma_get_gid_attr in core/cache.c."""
        if slot >= self.device.profile.gid_slots:
            raise Refused(errno.EINVAL)
        if slot not in self.gids:
            raise Refused(errno.ENODATA)
        return self.gids[slot]

    def pkey(self, slot: int) -> int:
        if not 0 <= slot < self.device.profile.pkey_slots:
            raise Refused(errno.EINVAL)
        return self.pkeys[slot] if slot < len(self.pkeys) else 0

    def tell(self, event: Event) -> None:
        for context in self.device.contexts:
            context.events.post(self.number, event)


class Device:
    def __init__(self, host: str, name: str, profile: Profile) -> None:
        self.host = host
        self.name = name
        self.profile = profile
        self.guid = _guid_of(host, name)
        self.removed = False
        self.ports: list[Port] = []
        self.contexts: list[Context] = []
        self.qps: dict[int, Qp] = {}
        self.qp_numbers = count(17)

    def port(self, number: int) -> Port:
        if not 1 <= number <= len(self.ports):
            raise Refused(errno.EINVAL)
        return self.ports[number - 1]
