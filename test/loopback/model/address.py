# SPDX-License-Identifier: BSD-2-Clause
"""Address vectors: which the kernel takes, and where a packet that is sent with one arrives."""

from __future__ import annotations

import errno
import struct

from .adapter import Device, Port, is_ipv4
from .objects import Object, Pd
from .verbs import Fields, GidType, Refused, Row, gid_field, mtu_bytes

FIELDS = "dlid sl src_path_bits static_rate is_global av_port sgid_index".split()
FIELDS += ["hop_limit", "traffic_class", "flow_label"]
UDP, IBA = 17, 0x1B
# IPv4, UDP, BTH, RETH and ICRC.
PACKET_HEADERS = 20 + 8 + 12 + 16 + 4


class Address:
    def __init__(self, device: Device, fields: Fields) -> None:
        """Refuses what rdma_check_ah_attr and rdma_fill_sgid_attr in core/verbs.c refuse."""
        self.fields = {key: fields[key] for key in FIELDS}
        self.port = device.port(fields["av_port"])
        self.is_global = bool(fields["is_global"])
        self.dgid = fields["dgid"]
        if (self.port.is_ethernet or device.profile.requires_grh) and not self.is_global:
            raise Refused(errno.EINVAL)
        self.source = self.port.gid(fields["sgid_index"] if self.is_global else 0)
        # rdma_addr_find_l2_eth_by_grh in core/addr.c resolves within one address family.
        if self.port.is_ethernet and is_ipv4(self.dgid) != is_ipv4(self.source.gid):
            raise Refused(errno.EINVAL)

    def as_row(self) -> Row:
        return {**self.fields, "dgid": gid_field(self.dgid)}

    def holder(self) -> Port | None:
        """The port that has the destination's address now."""
        if not self.port.is_ethernet:
            return self._infiniband_holder()
        for port in self.port.network.ports:
            if port.active and any(entry.gid == self.dgid for entry in port.gids.values()):
                return port
        return None

    def _infiniband_holder(self) -> Port | None:
        """Switches go by the DLID, and routers and virtual ports by the GRH."""
        network, dlid = self.port.network, self.fields["dlid"]
        if network.routes_to and dlid == network.router_lid:
            may_leave = self.is_global and self.fields["hop_limit"] > 1
            ports = network.routes_to.ports if may_leave else []
        else:
            ports = [port for port in network.ports if port.lid == dlid]
        for port in ports:
            if (
                port.gid(0).gid == self.dgid
                if self.is_global
                else not port.device.profile.requires_grh
            ):
                return port
        return None

    def carries(self, payload: int) -> bool:
        """Whether a packet of this size fits every link on the way."""
        port = self.holder()
        if not self.port.is_ethernet or not port:
            return payload <= mtu_bytes(self.port.network.mtu)
        entries = [self.source, *(e for e in port.gids.values() if e.gid == self.dgid)]
        return all(payload + PACKET_HEADERS <= e.interface.mtu for e in entries if e.interface)

    def destination(self) -> Port | None:
        """The port that takes a packet, or None if it is dropped on the way."""
        port = self.holder()
        if not port or not self.port.active or self.source not in self.port.gids.values():
            return None
        if not port.is_ethernet:
            return port
        wanted = (self.dgid, self.source.type)
        return port if any((e.gid, e.type) == wanted for e in port.gids.values()) else None

    def header(self, payload: int) -> bytes:
        """The 40 bytes that a UD receive finds before the data."""
        hops, tos = self.fields["hop_limit"], self.fields["traffic_class"]
        source, destination = self.source.gid.to_bytes(16, "big"), self.dgid.to_bytes(16, "big")
        is_v2 = self.source.type == GidType.ROCE_V2
        if is_v2 and is_ipv4(self.dgid):
            ip = struct.pack("!BBHHHBBH", 0x45, tos, payload + 52, 0, 0x4000, hops, UDP, 0)
            ip += source[12:] + destination[12:]
            checksum = struct.pack("!H", -sum(struct.unpack("!10H", ip)) % 0xFFFF)
            return bytes(20) + ip[:10] + checksum + ip[12:]
        first = 6 << 28 | tos << 20 | self.fields["flow_label"]
        return (
            struct.pack("!IHBB", first, payload, UDP if is_v2 else IBA, hops) + source + destination
        )


class AddressHandle(Object):
    def __init__(self, pd: Pd, address: Address) -> None:
        super().__init__(pd.context, pd)
        self.address = address
