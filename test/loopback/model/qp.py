# SPDX-License-Identifier: BSD-2-Clause
"""A QP's states, attributes and queues. fabric.py carries what is posted to it."""

from __future__ import annotations

import errno
from collections import deque
from dataclasses import dataclass

from .adapter import Port
from .address import Address, AddressHandle
from .objects import Buffers, Cq, Domain, Object, Pd, ReceiveQueue, Srq, ring_size
from .verbs import Completed, Event, Fields, Mask, Opcode, QpType, Refused, Row, SendFlag, State
from .verbs import Status

# The driver id with which the preload marks a call that the QP's own provider makes.
PROVIDER = 0xFFFFFFFF
NONE = Mask(0)
RC, UC, UD = QpType.RC, QpType.UC, QpType.UD
XRC_SEND, XRC_RECV = QpType.XRC_SEND, QpType.XRC_RECV
_INIT = Mask.PKEY_INDEX | Mask.PORT
_RTR = Mask.AV | Mask.PATH_MTU | Mask.DEST_QPN | Mask.RQ_PSN
_RC_RTS = Mask.SQ_PSN | Mask.TIMEOUT | Mask.RETRY_CNT | Mask.RNR_RETRY | Mask.RD_OUT
_IN_RTS = {
    RC: Mask.CUR_STATE | Mask.ACCESS | Mask.MIN_RNR_TIMER,
    UC: Mask.CUR_STATE | Mask.ACCESS,
    UD: Mask.CUR_STATE | Mask.QKEY,
}
_IN_INIT = {RC: _INIT | Mask.ACCESS, UC: _INIT | Mask.ACCESS, UD: _INIT | Mask.QKEY}

# The required and the optional attributes of each transition: qp_state_table in core/verbs.c.
TRANSITIONS: dict[tuple[State, State], tuple[dict[QpType, Mask], dict[QpType, Mask]]] = {
    (State.RESET, State.INIT): (_IN_INIT, {}),
    (State.INIT, State.INIT): ({}, _IN_INIT),
    (State.INIT, State.RTR): (
        {RC: _RTR | Mask.RD_IN | Mask.MIN_RNR_TIMER, UC: _RTR},
        {kind: mask & ~Mask.PORT for kind, mask in _IN_INIT.items()},
    ),
    (State.RTR, State.RTS): ({RC: _RC_RTS, UC: Mask.SQ_PSN, UD: Mask.SQ_PSN}, _IN_RTS),
    (State.RTS, State.RTS): ({}, _IN_RTS),
    **{(state, State.RESET): ({}, {}) for state in State},
    **{(state, State.ERR): ({}, {}) for state in State if state != State.RESET},
}

# An XRC role takes RC's attributes without these, which modify_qp_mask in core/uverbs_cmd.c drops.
NOT_IN_ROLE = {
    XRC_SEND: Mask.RD_IN | Mask.MIN_RNR_TIMER,
    XRC_RECV: Mask.RD_OUT | Mask.RETRY_CNT | Mask.RNR_RETRY,
}

ATTRIBUTES = {
    Mask.ACCESS: "access",
    Mask.PKEY_INDEX: "pkey_index",
    Mask.PORT: "port_num",
    Mask.QKEY: "qkey",
    Mask.PATH_MTU: "path_mtu",
    Mask.TIMEOUT: "timeout",
    Mask.RETRY_CNT: "retry_cnt",
    Mask.RNR_RETRY: "rnr_retry",
    Mask.RQ_PSN: "rq_psn",
    Mask.RD_OUT: "max_rd_atomic",
    Mask.MIN_RNR_TIMER: "min_rnr_timer",
    Mask.SQ_PSN: "sq_psn",
    Mask.RD_IN: "max_dest_rd_atomic",
    Mask.DEST_QPN: "dest_qp_num",
}

COMPLETES_AS = {
    Opcode.WRITE: Completed.WRITE,
    Opcode.WRITE_WITH_IMM: Completed.WRITE,
    Opcode.SEND: Completed.SEND,
    Opcode.SEND_WITH_IMM: Completed.SEND,
    Opcode.READ: Completed.READ,
    Opcode.COMPARE_SWAP: Completed.COMPARE_SWAP,
    Opcode.FETCH_ADD: Completed.FETCH_ADD,
}
MAX_SGE, MAX_WR, MAX_INLINE = 32, 1 << 20, 512


@dataclass(eq=False)
class Send:
    """A work request that has been posted and has not completed."""

    fields: Fields
    buffers: Buffers
    inline: bytes | None
    address: Address | None
    # How the responder answered, once it has carried the request out.
    answer: Status | None = None
    retries: int = 0
    rnr_retries: int = 0

    @property
    def opcode(self) -> Opcode:
        return Opcode(self.fields["opcode"])

    @property
    def needs_depth(self) -> bool:
        return self.opcode >= Opcode.READ

    def data(self) -> bytes:
        return self.buffers.gather() if self.inline is None else self.inline


class Qp(Object):
    def __init__(
        self, pd: Pd, send_cq: Cq | None, recv_cq: Cq | None, srq: Srq | None, fields: Fields
    ) -> None:
        self.device = pd.context.device
        self.profile = self.device.profile
        if fields["type"] not in self.profile.qp_types:
            raise Refused(errno.EOPNOTSUPP)
        if fields["max_send_sge"] > MAX_SGE or fields["max_recv_sge"] > self.profile.max_recv_sge:
            raise Refused(errno.EINVAL)
        if max(fields["max_send_wr"], fields["max_recv_wr"]) > MAX_WR:
            raise Refused(errno.EINVAL)
        if fields["max_inline_data"] > MAX_INLINE:
            raise Refused(errno.EINVAL)
        super().__init__(pd.context, pd, send_cq, recv_cq, srq)
        self.pd, self.send_cq, self.recv_cq, self.srq = pd, send_cq, recv_cq, srq
        self.type = QpType(fields["type"])
        self.cookie = fields["cookie"]
        self.signal_all = fields["signal_all"]
        self.state = State.RESET
        # The last state that the QP's own provider has applied.
        self.providers_state = State.RESET
        self.is_broken = False
        self.ece_options = self.profile.ece[1] if self.profile.ece else 0
        self._ece_wanted: int | None = None
        self.attr = dict.fromkeys(ATTRIBUTES.values(), 0)
        self.address: Address | None = None
        self.sends: deque[Send] = deque()
        own_receives = ReceiveQueue(pd, fields["max_recv_wr"], fields["max_recv_sge"])
        self.receives = srq.queue if srq else own_receives
        self.capacity = {
            "max_send_wr": ring_size(fields["max_send_wr"]),
            "max_recv_wr": 0 if srq else own_receives.max_wr,
            "max_send_sge": fields["max_send_sge"],
            "max_recv_sge": fields["max_recv_sge"],
            "max_inline_data": max(fields["max_inline_data"], 16 * fields["max_send_sge"]),
        }
        self.number = next(self.device.qp_numbers)
        self.device.qps[self.number] = self

    def release(self) -> Row:
        self._reset()
        del self.device.qps[self.number]
        return {"events": self.context.events.withdraw(self.cookie)}

    @property
    def port(self) -> Port:
        return self.device.port(self.attr["port_num"])

    @property
    def pkey(self) -> int:
        return self.port.pkey(self.attr["pkey_index"])

    def query(self) -> Row:
        address = self.address.as_row() if self.address else {}
        state: Row = {"qp_state": self.state, "signal_all": self.signal_all}
        return {**state, **self.attr, **self.capacity, **address}

    def _in_role(self, mask: int) -> int:
        return mask & ~int(NOT_IN_ROLE.get(self.type, NONE))

    @property
    def peer_type(self) -> QpType:
        return {XRC_SEND: XRC_RECV, XRC_RECV: XRC_SEND}.get(self.type, self.type)

    def use_srq(self, number: int) -> bool:
        """An XRC receiving QP serves each request with the queue, CQ and PD of the SRQ named."""
        (domain,) = (used for used in self.uses if isinstance(used, Domain))
        srq = domain.srqs.get(number)
        if srq:
            self.srq, self.receives, self.recv_cq, self.pd = srq, srq.queue, srq.cq, srq.queue.pd
        return srq is not None

    def check(self, fields: Fields) -> Address | None:
        """Refuses a change as the kernel would. Returns its address vector, if it has one."""
        mask = self._in_role(fields["mask"])
        state = State(fields["qp_state"]) if mask & Mask.STATE else self.state
        if (self.state, state) not in TRANSITIONS:
            raise Refused(errno.EINVAL)
        if self.is_broken and state == State.INIT:
            raise Refused(errno.EINVAL)
        kind = RC if self.type in NOT_IN_ROLE else self.type
        required, optional = (
            self._in_role(masks.get(kind, NONE)) for masks in TRANSITIONS[self.state, state]
        )
        if mask & required != required or mask & ~int(required | optional | Mask.STATE):
            raise Refused(errno.EINVAL)

        def given(bit: Mask) -> int:
            return fields[ATTRIBUTES[bit]] if mask & bit else 0

        if mask & Mask.PKEY_INDEX:
            port = self.device.port(fields["port_num"]) if mask & Mask.PORT else self.port
            port.pkey(fields["pkey_index"])
        if mask & Mask.PATH_MTU and not 1 <= fields["path_mtu"] <= 5:
            raise Refused(errno.EINVAL)
        if self.profile.refuses_mtu_above_interface and mask & Mask.PATH_MTU:
            if fields["path_mtu"] > self.port.active_mtu:
                raise Refused(errno.EINVAL)
        if given(Mask.TIMEOUT) > 31:
            raise Refused(errno.EINVAL)
        if self.profile.refuses_high_rd_in and given(Mask.RD_IN) > self.profile.max_rd_in:
            raise Refused(errno.EINVAL)
        if self.profile.refuses_high_rd_out and given(Mask.RD_OUT) > self.profile.max_rd_out:
            raise Refused(errno.EINVAL)
        if not mask & Mask.AV:
            return None
        # modify_qp in core/uverbs_cmd.c.
        if fields["av_port"] != self.attr["port_num"]:
            raise Refused(errno.EINVAL)
        return Address(self.device, fields)

    def modify(self, fields: Fields) -> None:
        self.address = self.check(fields) or self.address
        mask = self._in_role(fields["mask"])
        given = {name: fields[name] for bit, name in ATTRIBUTES.items() if mask & bit}
        for psn in given.keys() & {"rq_psn", "sq_psn"}:
            given[psn] &= 0xFFFFFF
        if mask & Mask.RD_IN:
            given["max_dest_rd_atomic"] = self.profile.round_rd_in(given["max_dest_rd_atomic"])
        if mask & Mask.RD_OUT:
            given["max_rd_atomic"] = self.profile.round_rd_out(given["max_rd_atomic"])
        if mask & Mask.ACCESS and self.profile.keeps_access:
            given["access"] |= self.attr["access"]
        if mask & Mask.PATH_MTU and self.profile.always_uses_port_mtu:
            given["path_mtu"] = self.port.active_mtu
        self.attr |= given
        if not mask & Mask.STATE:
            return
        if fields["driver_id"] == PROVIDER:
            self.providers_state = State(fields["qp_state"])
        if fields["qp_state"] == State.RTR and self.profile.ece:
            wanted = self._ece_wanted if fields["driver_id"] == PROVIDER else None
            self.ece_options = (wanted or 0) & self.profile.ece[1]
        if fields["qp_state"] == State.ERR:
            self.fail()
        elif fields["qp_state"] == State.RESET:
            self.is_broken |= self.profile.reset_breaks_new_qp or (
                self.profile.reset_breaks_used_qp and self.state != State.RESET
            )
            self._reset()
        else:
            self.state = State(fields["qp_state"])

    def query_ece(self) -> Row:
        if not self.profile.ece:
            raise Refused(errno.EOPNOTSUPP)
        return {"vendor_id": self.profile.ece[0], "options": self.ece_options}

    def set_ece(self, fields: Fields) -> None:
        """As mlx5_set_ece: the next transition carries it, and until then a query gives 0."""
        if not self.profile.ece:
            raise Refused(errno.EOPNOTSUPP)
        if fields["vendor_id"] != self.profile.ece[0]:
            raise Refused(errno.EINVAL)
        self._ece_wanted, self.ece_options = fields["options"], 0

    def _reset(self) -> None:
        """What was posted vanishes without a completion."""
        self.state = State.RESET
        self.sends.clear()
        if not self.srq:
            self.receives.posted.clear()

    def fail(self) -> None:
        """Enters ERR, and flushes what is posted."""
        if self.srq and self.state != State.ERR:
            self.context.events.post(self.cookie, Event.LAST_WQE_REACHED)
        self.state = State.ERR
        while self.sends:
            self.complete_send(Status.WR_FLUSH_ERR)
        while not self.srq and self.receives.posted:
            self.complete_receive(self.receives.posted.popleft()[0], Status.WR_FLUSH_ERR)

    def complete_send(self, status: Status) -> None:
        send = self.sends.popleft()
        if status or self.signal_all or send.fields["flags"] & SendFlag.SIGNALED:
            done: Row = {"opcode": COMPLETES_AS[send.opcode], "length": send.buffers.length}
            assert self.send_cq
            self.send_cq.add(
                {"id": send.fields["id"], "status": status, "qpn": self.number, **done}
            )

    def complete_receive(self, wr_id: int, status: Status, **details: int) -> None:
        row: Row = {"id": wr_id, "status": status, "qpn": self.number, "opcode": Completed.RECV}
        assert self.recv_cq
        self.recv_cq.add({**row, **details})

    def post_receives(self, rows: list[Fields]) -> None:
        if self.srq or self.state == State.RESET:
            raise Refused(errno.EINVAL, posted=0)
        self.receives.post(rows)
        if self.state == State.ERR:
            self.fail()

    def post_sends(self, rows: list[Fields], cached_state: int) -> None:
        """Every model refuses a send before RTS, since some providers corrupt the QP instead."""
        if self.providers_state < State.RTS and self.profile.error_without_providers_rts:
            raise Refused(self.profile.error_without_providers_rts, posted=0)
        if self.type == XRC_RECV:
            raise Refused(errno.EINVAL, posted=0)
        if self.state < State.RTS or self.profile.checks_cached_state and cached_state < State.RTS:
            raise Refused(errno.EINVAL, posted=0)
        for done, row in enumerate(rows):
            buffers = Buffers.of(self.pd, row)
            inline = row["flags"] & SendFlag.INLINE
            if row["pieces"] > self.capacity["max_send_sge"] or row["opcode"] not in COMPLETES_AS:
                raise Refused(errno.EINVAL, posted=done)
            if inline and buffers.length > self.capacity["max_inline_data"]:
                raise Refused(errno.EINVAL, posted=done)
            if len(self.sends) == self.capacity["max_send_wr"]:
                raise Refused(errno.ENOMEM, posted=done)
            is_ud = self.type == UD
            address = self.context.find(AddressHandle, row["ah"]).address if is_ud else self.address
            self.sends.append(Send(row, buffers, buffers.gather() if inline else None, address))
        if self.state == State.ERR:
            self.fail()
