# SPDX-License-Identifier: BSD-2-Clause
"""Speaks the client protocol of doc/wire-format.md directly, through programs/bare-client."""

from enum import IntEnum
from ipaddress import IPv6Address
from struct import pack, unpack_from

from lab import Host

DAEMON_DRIVES, MANUAL = 1, 3
# In READY the record follows a plan, an offer and a port.
RECORD_OFFSET = 46 + 36 + 20


class Op(IntEnum):
    HELLO = 1
    CONNECT = 4
    ACCEPT = 5
    REJECT = 6
    MOVED = 7
    CLOSE = 9
    VERBS_ADD = 10
    CLAIM = 12
    REGISTERED = 13
    QUERY = 15
    MOVE = 35
    READY = 36
    ENDED = 37
    DONE = 41


def sized(data: bytes) -> bytes:
    return pack("!H", len(data)) + data


def route(ip: str | None = None) -> bytes:
    if not ip:
        return bytes(6)
    peer = b"\1" + IPv6Address(f"::ffff:{ip}").packed + pack("!HI", 7620, 0)
    return b"\1" + peer + b"\0" + sized(b"rxe0") + b"\1"


def qp(drive: int, verbs: int = 0) -> bytes:
    return pack("!12iBBIIQ", *[-1] * 12, 2, drive, 0x123, 0, verbs)


class BareClient:
    def __init__(self, host: Host, user: str, context: int = 1) -> None:
        self.process = host.start("bare-client", user=user)
        self._frames: dict[tuple[int, int], bytes] = {}
        self.send(Op.HELLO, 0, b"QPLC" + pack("!BBQI", 1, 1, context, 0))

    def send(
        self, op: Op, handle: int, body: bytes = b"", data: bytes = b"", fds: str = "-"
    ) -> None:
        frame = pack("!BQ", op, handle) + sized(data) + body
        self.process.send(f"{fds} {len(frame) + 2:04x}{frame.hex()}")

    def expect(self, op: Op, handle: int) -> bytes:
        """Returns what follows the frame's handle and data."""
        __tracebackhide__ = True
        while (op, handle) not in self._frames:
            packet = bytes.fromhex(self.process.expect_line(r"^[0-9a-f]+$", stream="out")[0])
            while packet:
                length, seen, its_handle, data_size = unpack_from("!HBQH", packet)
                self._frames[seen, its_handle] = packet[13 + data_size : length]
                packet = packet[length:]
        return self._frames.pop((op, handle))

    def refusal(self, handle: int) -> str:
        __tracebackhide__ = True
        return self.expect(Op.ENDED, handle)[3:].decode()

    def settle(self) -> None:
        """Waits until the daemon has dealt with all that was sent."""
        self.send(Op.QUERY, 99, sized(b"status") + route() + b"\0")
        self.expect(Op.DONE, 99)

    def connect(self, handle: int, ip: str, service: str, its_qp: bytes) -> None:
        self.send(Op.CONNECT, handle, route(ip) + sized(service.encode()) + bytes(4) + its_qp)

    def connect_manually(self, handle: int, ip: str, service: str) -> bytes:
        """Returns the record with which the connection can be claimed."""
        self.connect(handle, ip, service, qp(MANUAL))
        self.expect(Op.MOVE, handle)
        self.send(Op.MOVED, handle)
        ready = self.expect(Op.READY, handle)[RECORD_OFFSET:]
        return ready[2 : 2 + unpack_from("!H", ready)[0]]
