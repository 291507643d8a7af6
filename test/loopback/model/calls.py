# SPDX-License-Identifier: BSD-2-Clause
"""The verbs calls, each as the method that has the name under which the preload asks for it."""

from __future__ import annotations

import errno
from collections import defaultdict
from dataclasses import dataclass

from .adapter import GidEntry, Port
from .address import Address, AddressHandle
from .fabric import Fabric
from .objects import Channel, Context, Cq, Domain, Pd, Region, Srq, XrcSrq
from .qp import MAX_SGE, MAX_WR, PROVIDER, Qp
from .verbs import Fields, QpType, Refused, Row, gid_field

PORT_DOWN, PORT_ACTIVE = 1, 4
MAX_QP, MAX_CQE = 1 << 20, 32767

Reply = Row | list[Row] | None


class NoNeighbour(Exception):
    """Nobody has the address, so the kernel would wait for a second and then give up."""


@dataclass
class Call:
    fabric: Fabric
    context: Context
    fields: Fields
    rows: list[Fields]
    descriptors: list[int]

    def _qp(self) -> Qp:
        return self.context.find(Qp, self.fields["handle"])

    def _pd(self) -> Pd:
        return self.context.find(Pd, self.fields["pd"])

    def _port(self) -> Port:
        return self.context.device.port(self.fields["port"])

    def _check_driver(self) -> None:
        """As ib_uverbs_cmd_verbs in core/uverbs_ioctl.c."""
        driver_id = self.fields.get("driver_id", PROVIDER)
        if driver_id not in (PROVIDER, self.context.device.profile.driver_id):
            raise Refused(errno.EINVAL)

    def stat(self) -> Reply:
        return {"links": int(not self.context.device.removed)}

    def query_device(self) -> Reply:
        self._check_driver()
        device = self.context.device
        return {
            "guid": device.guid,
            "ports": len(device.ports),
            "firmware": "model",
            "max_qp": MAX_QP,
            "max_qp_wr": MAX_WR,
            "max_sge": MAX_SGE,
            "max_cqe": MAX_CQE,
            "max_srq": MAX_QP if device.profile.has_srq else 0,
            "max_qp_rd_atom": device.profile.max_rd_in,
            "max_qp_init_rd_atom": device.profile.max_rd_out,
            "max_res_rd_atom": device.profile.max_res_rd_atom,
        }

    def query_port(self) -> Reply:
        port = self._port()
        profile = port.device.profile
        return {
            "state": PORT_ACTIVE if port.active else PORT_DOWN,
            "active_mtu": port.active_mtu,
            "gid_slots": profile.gid_slots,
            "pkey_slots": profile.pkey_slots,
            "lid": port.lid,
            "sm_lid": port.sm_lid,
            "flags": int(profile.requires_grh or port.is_ethernet),
            "link_layer": profile.link_layer,
        }

    def query_gid(self) -> Reply:
        port, slot = self._port(), self.fields["index"]
        return _gid_row(port, slot, port.gid(slot))

    def query_gid_table(self) -> Reply:
        ports = self.context.device.ports
        return [_gid_row(port, *entry) for port in ports for entry in sorted(port.gids.items())]

    def query_pkey(self) -> Reply:
        return {"pkey": self._port().pkey(self.fields["index"])}

    def alloc_pd(self) -> Reply:
        return {"handle": Pd(self.context).handle}

    def dealloc_pd(self) -> Reply:
        return self.context.destroy(Pd, self.fields["handle"])

    def reg_mr(self) -> Reply:
        region = Region(self._pd(), self.fields)
        return {"handle": region.handle, "key": region.key}

    def dereg_mr(self) -> Reply:
        return self.context.destroy(Region, self.fields["handle"])

    def create_comp_channel(self) -> Reply:
        return {"handle": Channel(self.context, self.descriptors.pop()).handle}

    def destroy_comp_channel(self) -> Reply:
        return self.context.destroy(Channel, self.fields["handle"])

    def create_cq(self) -> Reply:
        if not 0 < self.fields["size"] <= MAX_CQE:
            raise Refused(errno.EINVAL)
        handle = self.fields["channel"]
        channel = self.context.find(Channel, handle) if handle >= 0 else None
        cq = Cq(self.context, channel, self.fields)
        return {"handle": cq.handle, "size": cq.size}

    def destroy_cq(self) -> Reply:
        return self.context.destroy(Cq, self.fields["handle"])

    def poll_cq(self) -> Reply:
        entries = self.context.find(Cq, self.fields["handle"]).entries
        return [entries.popleft() for _ in range(min(len(entries), self.fields["count"]))]

    def req_notify_cq(self) -> None:
        self.context.find(Cq, self.fields["handle"]).armed = True

    def create_srq(self) -> Reply:
        if not self.context.device.profile.has_srq:
            raise Refused(errno.EOPNOTSUPP)
        srq = Srq(self._pd(), self.fields)
        return {"handle": srq.handle, "max_wr": srq.queue.max_wr}

    def query_srq(self) -> Reply:
        queue = self.context.find(Srq, self.fields["handle"]).queue
        return {"max_wr": queue.max_wr, "max_sge": queue.max_sge}

    def destroy_srq(self) -> Reply:
        return self.context.destroy(Srq, self.fields["handle"])

    def post_srq_recv(self) -> None:
        self.context.find(Srq, self.fields["handle"]).queue.post(self.rows)

    def open_xrcd(self) -> Reply:
        if QpType.XRC_RECV not in self.context.device.profile.qp_types:
            raise Refused(errno.EOPNOTSUPP)
        return {"handle": Domain(self.context).handle}

    def close_xrcd(self) -> Reply:
        return self.context.destroy(Domain, self.fields["handle"])

    def create_xrc_srq(self) -> Reply:
        fields, find = self.fields, self.context.find
        srq = XrcSrq(self._pd(), find(Domain, fields["xrcd"]), find(Cq, fields["cq"]), fields)
        return {"handle": srq.handle}

    def get_srq_num(self) -> Reply:
        return {"number": self.context.find(XrcSrq, self.fields["handle"]).number}

    def create_xrc_target(self) -> Reply:
        fields = defaultdict(int, self.fields, type=QpType.XRC_RECV)
        qp = Qp(self.context.find(Domain, fields["xrcd"]), None, None, None, fields)
        return {"handle": qp.handle, "qpn": qp.number}

    def create_ah(self) -> Reply:
        address = Address(self.context.device, self.fields)
        _find_neighbour(address)
        return {"handle": AddressHandle(self._pd(), address).handle}

    def destroy_ah(self) -> Reply:
        return self.context.destroy(AddressHandle, self.fields["handle"])

    def create_qp(self) -> Reply:
        fields, find = self.fields, self.context.find
        srq = find(Srq, fields["srq"]) if fields["srq"] >= 0 else None
        qp = Qp(self._pd(), find(Cq, fields["send_cq"]), find(Cq, fields["recv_cq"]), srq, fields)
        return {"handle": qp.handle, "qpn": qp.number, **qp.capacity}

    def modify_qp(self) -> None:
        self._check_driver()
        qp = self._qp()
        if address := qp.check(self.fields):
            _find_neighbour(address)
        qp.modify(self.fields)

    def query_qp(self) -> Reply:
        return self._qp().query()

    def destroy_qp(self) -> Reply:
        return self.context.destroy(Qp, self.fields["handle"])

    def query_ece(self) -> Reply:
        return self._qp().query_ece()

    def set_ece(self) -> None:
        self._qp().set_ece(self.fields)

    def post_recv(self) -> None:
        self._qp().post_receives(self.rows)

    def post_send(self) -> None:
        qp = self._qp()
        was_idle = not qp.sends
        try:
            qp.post_sends(self.rows, self.fields["state"])
        finally:
            if was_idle:
                self.fabric.carry(qp)


def _gid_row(port: Port, slot: int, entry: GidEntry) -> Row:
    index = entry.interface.index if entry.interface else 0
    where: Row = {"port": port.number, "index": slot, "ifindex": index}
    return {**where, "gid": gid_field(entry.gid), "type": entry.type}


def _find_neighbour(address: Address) -> None:
    """As ib_resolve_eth_dmac in core/verbs.c."""
    if address.port.is_ethernet and not address.holder():
        raise NoNeighbour
