# SPDX-License-Identifier: BSD-2-Clause
"""The numbers of <infiniband/verbs.h>, and the form in which the preload passes its arguments."""

import os
from collections.abc import Mapping
from enum import IntEnum, IntFlag

Fields = Mapping[str, int]
Row = dict[str, int | str]


class Refused(OSError):
    """The call fails with an errno. `fields` go into the reply beside it."""

    def __init__(self, number: int, **fields: int) -> None:
        super().__init__(number, os.strerror(number))
        self.fields = fields


class State(IntEnum):
    RESET, INIT, RTR, RTS, SQD, SQE, ERR = range(7)


class QpType(IntEnum):
    RC, UC, UD = range(2, 5)
    XRC_SEND, XRC_RECV = 9, 10


class Mask(IntFlag):
    STATE = 1 << 0
    CUR_STATE = 1 << 1
    ACCESS = 1 << 3
    PKEY_INDEX = 1 << 4
    PORT = 1 << 5
    QKEY = 1 << 6
    AV = 1 << 7
    PATH_MTU = 1 << 8
    TIMEOUT = 1 << 9
    RETRY_CNT = 1 << 10
    RNR_RETRY = 1 << 11
    RQ_PSN = 1 << 12
    RD_OUT = 1 << 13
    MIN_RNR_TIMER = 1 << 15
    SQ_PSN = 1 << 16
    RD_IN = 1 << 17
    DEST_QPN = 1 << 20


class Access(IntFlag):
    LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC = 1, 2, 4, 8


class Opcode(IntEnum):
    WRITE, WRITE_WITH_IMM, SEND, SEND_WITH_IMM, READ, COMPARE_SWAP, FETCH_ADD = range(7)


class SendFlag(IntFlag):
    SIGNALED, INLINE = 2, 8


class Status(IntEnum):
    SUCCESS = 0
    LOC_LEN_ERR = 1
    LOC_QP_OP_ERR = 2
    LOC_PROT_ERR = 4
    WR_FLUSH_ERR = 5
    REM_INV_REQ_ERR = 9
    REM_ACCESS_ERR = 10
    REM_OP_ERR = 11
    RETRY_EXC_ERR = 12
    RNR_RETRY_EXC_ERR = 13


class Completed(IntEnum):
    SEND, WRITE, READ, COMPARE_SWAP, FETCH_ADD = range(5)
    RECV, RECV_WRITE_WITH_IMM = 128, 129


class CompletionFlag(IntFlag):
    GRH, WITH_IMM = 1, 2


class Event(IntEnum):
    CQ_ERR = 0
    DEVICE_FATAL = 8
    PORT_ACTIVE = 9
    PORT_ERR = 10
    LID_CHANGE = 11
    PKEY_CHANGE = 12
    SM_CHANGE = 13
    LAST_WQE_REACHED = 16
    GID_CHANGE = 18


class GidType(IntEnum):
    IB, ROCE_V1, ROCE_V2 = range(3)


class LinkLayer(IntEnum):
    UNSPECIFIED, INFINIBAND, ETHERNET = range(3)


class Transport(IntEnum):
    IB, IWARP, UNSPECIFIED = 0, 1, 4


def mtu_bytes(code: int) -> int:
    return 128 << code


def gid_field(gid: int) -> str:
    return f"{gid >> 64}:{gid & (1 << 64) - 1}"
