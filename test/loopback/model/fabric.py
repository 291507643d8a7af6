# SPDX-License-Identifier: BSD-2-Clause
"""Carries work requests between QPs, a whole message at a time, if both ends' attributes agree."""

from __future__ import annotations

import random
from collections.abc import Callable
from enum import Enum
from itertools import islice

from .address import Address
from .qp import Qp, Send
from .verbs import Access, Completed, CompletionFlag, Opcode, QpType, State, Status, mtu_bytes

GRH_SIZE = 40
FULL_MEMBER = 0x8000
FOR_EVER = 7
ACK_TIMEOUT_UNIT = 4.096e-6
# The model waits this long after "receiver not ready", whatever min_rnr_timer says.
RNR_DELAY = 0.005

REMOTE_ACCESS = {
    Opcode.WRITE: Access.REMOTE_WRITE,
    Opcode.WRITE_WITH_IMM: Access.REMOTE_WRITE,
    Opcode.READ: Access.REMOTE_READ,
    Opcode.COMPARE_SWAP: Access.REMOTE_ATOMIC,
    Opcode.FETCH_ADD: Access.REMOTE_ATOMIC,
}


class Delay(Enum):
    NO_ANSWER = 1
    RECEIVER_NOT_READY = 2


def same_partition(one: int, other: int) -> bool:
    return bool(one & ~FULL_MEMBER == other & ~FULL_MEMBER != 0 and (one | other) & FULL_MEMBER)


class Fabric:
    def __init__(self, later: Callable[[float, Callable[[], None]], None]) -> None:
        self._later = later
        self._random = random.Random(1)

    def carry(self, qp: Qp) -> None:
        """Works through the send queue until it is empty or a request has to be tried again."""
        while qp.sends and qp.state == State.RTS:
            send = qp.sends[0]
            outcome = self._try(qp, send)
            status = self._retry(qp, send, outcome) if isinstance(outcome, Delay) else outcome
            if status is None:
                return
            qp.complete_send(status)
            if status != Status.SUCCESS:
                qp.fail()

    def _retry(self, qp: Qp, send: Send, why: Delay) -> Status | None:
        """Arranges another try, or returns the error with which the request ends."""
        if why == Delay.RECEIVER_NOT_READY:
            send.rnr_retries += 1
            if FOR_EVER != qp.attr["rnr_retry"] < send.rnr_retries:
                return Status.RNR_RETRY_EXC_ERR
        elif not qp.attr["timeout"]:
            return None
        else:
            send.retries += 1

        def again() -> None:
            if not qp.sends or qp.sends[0] is not send:
                return
            limit = qp.attr["retry_cnt"]
            if send.retries > limit and not (
                limit == FOR_EVER and qp.profile.retries_for_ever_at_7
            ):
                qp.complete_send(Status.RETRY_EXC_ERR)
                qp.fail()
            self.carry(qp)

        timeout = ACK_TIMEOUT_UNIT * (1 << qp.attr["timeout"])
        self._later(timeout if why == Delay.NO_ANSWER else RNR_DELAY, again)
        return None

    def _reach(self, sender: Qp, address: Address | None, qpn: int) -> Qp | None:
        """The QP that takes a packet, or None if the packet is dropped."""
        port = address.destination() if address else None
        if not port:
            return None
        if port.device.host != sender.device.host:
            if port.drops[sender.type] or self._random.random() < sender.port.loss:
                return None
        peer = port.device.qps.get(qpn)
        if not peer or peer.type != sender.peer_type or peer.state not in (State.RTR, State.RTS):
            return None
        return peer if peer.port is port and same_partition(sender.pkey, peer.pkey) else None

    def _peer(self, qp: Qp) -> Qp | None:
        """A connected QP takes packets only from the address that it was given at RTR."""
        peer = self._reach(qp, qp.address, qp.attr["dest_qp_num"])
        if not peer or not peer.address or not qp.address:
            return None
        ours, theirs = qp.address, peer.address
        if not qp.port.is_ethernet:
            return peer if theirs.holder() is qp.port else None
        return peer if (theirs.dgid, theirs.source.gid) == (ours.source.gid, ours.dgid) else None

    def _try(self, qp: Qp, send: Send) -> Status | Delay:
        if send.inline is None:
            if not send.buffers.allow(Access.LOCAL_WRITE if send.needs_depth else 0):
                return Status.LOC_PROT_ERR
        if send.needs_depth and qp.type not in (QpType.RC, QpType.XRC_SEND):
            return Status.LOC_QP_OP_ERR
        if qp.type == QpType.UD:
            self._send_datagram(qp, send)
            return Status.SUCCESS
        if send.needs_depth and not qp.attr["max_rd_atomic"]:
            return Delay.NO_ANSWER
        peer = self._peer(qp) if packets_fit(qp, send) else None
        if qp.type == QpType.UC:
            if peer:
                self._respond(qp, peer, send)
            return Status.SUCCESS
        if send.answer is None:
            if not peer or peer.attr["rq_psn"] != qp.attr["sq_psn"]:
                return Delay.NO_ANSWER
            return self._first_answer(qp, peer, send)
        return send.answer if peer and self._peer(peer) is qp else Delay.NO_ANSWER

    def _first_answer(self, qp: Qp, peer: Qp, send: Send) -> Status | Delay:
        answer_arrives = self._peer(peer) is qp
        answer = self._respond(qp, peer, send)
        if not isinstance(answer, Delay):
            send.answer = answer
            packets = -(-send.buffers.length // mtu_bytes(qp.attr["path_mtu"])) or 1
            peer.attr["rq_psn"] = qp.attr["sq_psn"] = (qp.attr["sq_psn"] + packets) & 0xFFFFFF
            if answer != Status.SUCCESS:
                peer.fail()
        return answer if answer_arrives else Delay.NO_ANSWER

    def _respond(self, qp: Qp, peer: Qp, send: Send) -> Status | Delay:
        """What the responder does with a request that has reached it."""
        length, opcode = send.buffers.length, send.opcode
        # Every packet of a message but the last must have exactly the responder's MTU.
        mtus = {mtu_bytes(end.attr["path_mtu"]) for end in (qp, peer)}
        if len(mtus) > 1 and length > min(mtus):
            return Status.REM_INV_REQ_ERR
        if peer.type == QpType.XRC_RECV and not peer.use_srq(send.fields["srq_num"]):
            return Status.REM_INV_REQ_ERR
        if opcode in (Opcode.SEND, Opcode.SEND_WITH_IMM):
            return receive(peer, send, send.data())
        access = REMOTE_ACCESS[opcode]
        if not (peer.attr["access"] | peer.profile.access_always_on) & access:
            return Status.REM_INV_REQ_ERR
        if send.needs_depth and reads_overrun(qp, peer):
            return Status.REM_INV_REQ_ERR
        address = send.fields["address"]
        if not peer.pd.allows(send.fields["rkey"], address, length, access):
            return Status.REM_ACCESS_ERR
        if opcode == Opcode.WRITE_WITH_IMM and not peer.receives.posted:
            return Delay.RECEIVER_NOT_READY
        if not send.needs_depth:
            peer.context.write(address, send.data())
            return receive(peer, send, None) if opcode == Opcode.WRITE_WITH_IMM else Status.SUCCESS
        before = peer.context.read(address, length)
        if opcode != Opcode.READ:
            peer.context.write(address, after_atomic(send, before))
        send.buffers.scatter(before)
        return Status.SUCCESS

    def _send_datagram(self, qp: Qp, send: Send) -> None:
        address = send.address
        peer = self._reach(qp, address, send.fields["qpn"])
        if not address or not peer or peer.attr["qkey"] != send.fields["qkey"]:
            return
        if send.buffers.length > mtu_bytes(min(qp.port.active_mtu, peer.port.active_mtu)):
            return
        if not address.carries(send.buffers.length):
            return
        header = address.header(send.buffers.length) if address.is_global else bytes(GRH_SIZE)
        flags = CompletionFlag.GRH if address.is_global else 0
        origin = {"src_qp": qp.number, "slid": qp.port.lid, "sl": address.fields["sl"]}
        outcome = receive(peer, send, header + send.data(), flags, **origin)
        if outcome in (Status.REM_INV_REQ_ERR, Status.REM_OP_ERR):
            peer.fail()


def packets_fit(qp: Qp, send: Send) -> bool:
    payload = min(send.buffers.length, mtu_bytes(qp.attr["path_mtu"]))
    return bool(qp.address and qp.address.carries(payload))


def reads_overrun(qp: Qp, peer: Qp) -> bool:
    """The requester puts on the wire at once as many of its posted READs as its depth allows."""
    window = islice((send for send in qp.sends if send.needs_depth), qp.attr["max_rd_atomic"])
    depth = peer.attr["max_dest_rd_atomic"]
    return len(list(window)) > depth if peer.profile.enforces_rd_in else not depth


def after_atomic(send: Send, before: bytes) -> bytes:
    word, operand = int.from_bytes(before, "little"), send.fields["operand"]
    if send.opcode == Opcode.FETCH_ADD:
        word = (word + operand) % (1 << 64)
    elif word == operand:
        word = send.fields["swap"]
    return word.to_bytes(8, "little")


def receive(
    peer: Qp, send: Send, data: bytes | None, flags: int = 0, **more: int
) -> Status | Delay:
    """Uses up one receive. With no data, it only tells of a WRITE with an immediate value."""
    if not peer.receives.posted:
        return Delay.RECEIVER_NOT_READY
    wr_id, buffers = peer.receives.posted.popleft()
    if send.opcode in (Opcode.SEND_WITH_IMM, Opcode.WRITE_WITH_IMM):
        flags |= CompletionFlag.WITH_IMM
        more["imm"] = send.fields["imm"]
    if data is None:
        more |= {"opcode": Completed.RECV_WRITE_WITH_IMM, "length": send.buffers.length}
    elif len(data) > buffers.length:
        peer.complete_receive(wr_id, Status.LOC_LEN_ERR)
        return Status.REM_OP_ERR if peer.profile.blames_a_short_receive else Status.REM_INV_REQ_ERR
    elif not buffers.allow(Access.LOCAL_WRITE):
        peer.complete_receive(wr_id, Status.LOC_PROT_ERR)
        return Status.REM_OP_ERR
    else:
        buffers.scatter(data)
        more["length"] = len(data)
    peer.complete_receive(wr_id, Status.SUCCESS, flags=flags, **more)
    return Status.SUCCESS
