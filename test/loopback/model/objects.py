# SPDX-License-Identifier: BSD-2-Clause
"""A verbs context, and the objects in it other than QPs."""

from __future__ import annotations

import errno
import fcntl
import os
import struct
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import TypeVar

from .adapter import Device
from .verbs import Access, Event, Fields, Refused, Row

T = TypeVar("T", bound="Object")

RECORD = struct.Struct("=QQ")
LARGE_PIPE = 1 << 20

_keys = count(0x100)


class EventPipe:
    """Carries events to a process. Each names its object by that object's address there."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._posted: Counter[int] = Counter()
        os.set_blocking(fd, False)

    def post(self, cookie: int, event: int = 0) -> None:
        self._posted[cookie] += 1
        self._write(RECORD.pack(cookie, event))

    def _write(self, records: bytes) -> None:
        with suppress(BrokenPipeError):
            try:
                os.write(self._fd, records)
            except BlockingIOError:
                fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, LARGE_PIPE)
                os.write(self._fd, records)

    def withdraw(self, cookie: int) -> int:
        """Takes an object's unread events back, as the kernel does. Returns how many were read."""
        posted = self._posted.pop(cookie, 0)
        if not posted:
            return 0
        unread = b""
        reader = os.open(f"/proc/self/fd/{self._fd}", os.O_RDONLY | os.O_NONBLOCK)
        with suppress(BlockingIOError):
            unread = os.read(reader, LARGE_PIPE)
        os.close(reader)
        others = [record for record in RECORD.iter_unpack(unread) if record[0] != cookie]
        self._write(b"".join(RECORD.pack(*record) for record in others))
        return posted - (len(unread) // RECORD.size - len(others))

    def close(self) -> None:
        os.close(self._fd)


class Context:
    """It reaches its process's memory through /proc, so the process need not run meanwhile."""

    def __init__(self, device: Device, pid: int, events_fd: int) -> None:
        self.device = device
        self.pid = pid
        self.events = EventPipe(events_fd)
        self.regions: dict[int, Region] = {}
        self.objects: dict[int, Object] = {}
        self.closed = False
        self._free_handles: list[int] = []
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        device.contexts.append(self)

    def add(self, new: Object) -> int:
        """The lowest free handle is used again at once: idr_add_uobj in core/rdma_core.c."""
        handle = heappop(self._free_handles) if self._free_handles else len(self.objects)
        self.objects[handle] = new
        return handle

    def find(self, kind: type[T], handle: int) -> T:
        found = self.objects.get(handle)
        if not isinstance(found, kind):
            raise Refused(errno.EINVAL)
        return found

    def destroy(self, kind: type[Object], handle: int) -> Row:
        old = self.find(kind, handle)
        if old.users:
            raise Refused(errno.EBUSY)
        del self.objects[handle]
        heappush(self._free_handles, handle)
        for used in old.uses:
            used.users -= 1
        return old.release()

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        while self.objects:
            for handle, old in list(self.objects.items()):
                if not old.users:
                    self.destroy(Object, handle)
        self.device.contexts.remove(self)
        self.events.close()
        os.close(self._memory)

    # An adapter has the pages pinned, so an access does not fail when their process has died.

    def read(self, address: int, length: int) -> bytes:
        with suppress(OSError):
            return os.pread(self._memory, length, address).ljust(length, b"\0")
        return bytes(length)

    def write(self, address: int, data: bytes) -> None:
        with suppress(OSError):
            os.pwrite(self._memory, data, address)


class Object:
    """While it exists, the objects that it uses cannot be destroyed."""

    def __init__(self, context: Context, *uses: Object | None) -> None:
        self.context = context
        self.users = 0
        self.uses = [used for used in uses if used]
        for used in self.uses:
            used.users += 1
        self.handle = context.add(self)

    def release(self) -> Row:
        """Returns the fields of the reply to its destruction."""
        return {}


class Pd(Object):
    def allows(self, key: int, address: int, length: int, access: int = 0) -> bool:
        region = self.context.regions.get(key)
        if not length:
            return True
        if not region or region.pd is not self or region.access & access != access:
            return False
        return region.address <= address and address + length <= region.address + region.length


class Region(Object):
    def __init__(self, pd: Pd, fields: Fields) -> None:
        self.access = fields["access"]
        # ib_check_mr_access in include/rdma/ib_verbs.h.
        if self.access & (Access.REMOTE_WRITE | Access.REMOTE_ATOMIC):
            if not self.access & Access.LOCAL_WRITE:
                raise Refused(errno.EINVAL)
        super().__init__(pd.context, pd)
        self.pd = pd
        self.address = fields["address"]
        self.length = fields["length"]
        self.key = next(_keys)
        self.context.regions[self.key] = self

    def release(self) -> Row:
        del self.context.regions[self.key]
        return {}


class Channel(Object):
    def __init__(self, context: Context, fd: int) -> None:
        super().__init__(context)
        self.events = EventPipe(fd)

    def release(self) -> Row:
        self.events.close()
        return {}


class Cq(Object):
    def __init__(self, context: Context, channel: Channel | None, fields: Fields) -> None:
        super().__init__(context, channel)
        self.channel = channel
        self.cookie = fields["cookie"]
        self.size = ring_size(fields["size"])
        self.entries: deque[Row] = deque()
        self.armed = False

    def add(self, completion: Row) -> None:
        if len(self.entries) == self.size:
            self.context.events.post(self.cookie, Event.CQ_ERR)
            return
        self.entries.append(completion)
        if self.armed and self.channel:
            self.armed = False
            self.channel.events.post(self.cookie)

    def release(self) -> Row:
        return {
            "events": self.context.events.withdraw(self.cookie),
            "completion_events": self.channel.events.withdraw(self.cookie) if self.channel else 0,
        }


def ring_size(wanted: int) -> int:
    """A ring has a power of two of slots, and one stays empty."""
    return (1 << wanted.bit_length()) - 1


@dataclass
class Buffers:
    """The scatter list of one work request."""

    pd: Pd
    pieces: list[tuple[int, int, int]]

    @classmethod
    def of(cls, pd: Pd, row: Fields) -> Buffers:
        return cls(pd, [(row[f"k{i}"], row[f"a{i}"], row[f"n{i}"]) for i in range(row["pieces"])])

    @property
    def length(self) -> int:
        return sum(length for _, _, length in self.pieces)

    def allow(self, access: int = 0) -> bool:
        return all(self.pd.allows(*piece, access) for piece in self.pieces)

    def gather(self) -> bytes:
        return b"".join(self.pd.context.read(address, length) for _, address, length in self.pieces)

    def scatter(self, data: bytes) -> None:
        for _, address, length in self.pieces:
            self.pd.context.write(address, data[:length])
            data = data[length:]


class ReceiveQueue:
    def __init__(self, pd: Pd, max_wr: int, max_sge: int) -> None:
        self.pd = pd
        self.max_wr = ring_size(max_wr)
        self.max_sge = max_sge
        self.posted: deque[tuple[int, Buffers]] = deque()

    def post(self, rows: Iterable[Fields]) -> None:
        for done, row in enumerate(rows):
            if row["pieces"] > self.max_sge:
                raise Refused(errno.EINVAL, posted=done)
            if len(self.posted) == self.max_wr:
                raise Refused(errno.ENOMEM, posted=done)
            self.posted.append((row["id"], Buffers.of(self.pd, row)))


class Srq(Object):
    def __init__(self, pd: Pd, fields: Fields) -> None:
        super().__init__(pd.context, pd)
        self.queue = ReceiveQueue(pd, fields["max_wr"], fields["max_sge"])


class Domain(Pd):
    """An XRC domain. It stands in the place of a receiving QP's PD, and owns no memory."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.srqs: dict[int, XrcSrq] = {}


class XrcSrq(Srq):
    def __init__(self, pd: Pd, domain: Domain, cq: Cq, fields: Fields) -> None:
        Object.__init__(self, pd.context, pd, domain, cq)
        self.queue = ReceiveQueue(pd, fields["max_wr"], fields["max_sge"])
        self.domain, self.cq = domain, cq
        self.number = next(_keys)
        domain.srqs[self.number] = self

    def release(self) -> Row:
        del self.domain.srqs[self.number]
        return {}
