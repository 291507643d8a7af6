# SPDX-License-Identifier: BSD-2-Clause
"""Serves the devices' nodes, and lets a test count, hold up or fail the calls that arrive."""

from __future__ import annotations

import errno
import os
import selectors
import shutil
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count
from pathlib import Path

from .adapter import Device
from .calls import Call, NoNeighbour, Reply
from .fabric import Fabric
from .objects import Context
from .verbs import Event, Fields, Refused, Row, Transport

MESSAGE_MAX = 32768
NEIGHBOUR_TIMEOUT = 1.0
NODE_TYPES = {Transport.IB: 1, Transport.IWARP: 4, Transport.UNSPECIFIED: 7}


@dataclass
class Node:
    """A device's files in one host."""

    listener: socket.socket
    path: Path
    folder: Path


@dataclass
class Session:
    """One open descriptor of a node. It has a context once its first request has asked for one."""

    device: Device
    socket: socket.socket
    context: Context | None = None


@dataclass
class Request:
    session: Session
    operation: str
    fields: Fields
    rows: list[Fields]
    reply_fd: int
    descriptors: list[int]


@dataclass
class Interception:
    """`caught` has every request that matched."""

    matches: Callable[[Request], bool]
    error: int | None
    caught: list[Request] = field(default_factory=list)


def _parse(words: list[str]) -> dict[str, int]:
    return {key: int(value, 0) for key, _, value in (word.partition("=") for word in words)}


class Model:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        # How often each host has made each call.
        self.calls: Counter[tuple[str, str]] = Counter()
        # An exception of the model itself, which must fail the test.
        self.crash: Exception | None = None
        self._fabric = Fabric(self._later)
        self._nodes: dict[Device, Node] = {}
        self._interceptions: list[Interception] = []
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._timer_order = count()
        self._selector = selectors.EpollSelector()
        self._woken_by, self._wake_up = os.pipe()
        self._selector.register(self._woken_by, selectors.EVENT_READ, self._woken)
        self._running = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._running = False
        os.write(self._wake_up, b"!")
        self._thread.join()
        self._selector.close()
        os.close(self._wake_up)
        os.close(self._woken_by)

    def plug(self, device: Device, root: Path) -> None:
        """Makes the device appear in the host whose /dev and /sys/class lie under `root`."""
        nodes = root / "dev/infiniband"
        name = next(f"uverbs{n}" for n in count() if not (nodes / f"uverbs{n}").exists())
        folder = root / "sys/class/infiniband_verbs" / name
        folder.mkdir(parents=True)
        nodes.mkdir(exist_ok=True)
        transport = device.profile.transport
        kind = f"transport={transport:d} node_type={NODE_TYPES[transport]}"
        (folder / "model").write_text(f"name={device.name} node={name} {kind}\n")
        # The node appears only once it listens, since a daemon opens it at once.
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(str(root / name))
        listener.listen(socket.SOMAXCONN)
        with self.lock:
            self._nodes[device] = Node(listener, nodes / name, folder)
            self._selector.register(listener, selectors.EVENT_READ, partial(self._accept, device))
        (root / name).rename(nodes / name)

    def unplug(self, device: Device) -> None:
        with self.lock:
            node = self._nodes.pop(device)
            device.removed = True
            self._selector.unregister(node.listener)
            node.listener.close()
            shutil.rmtree(node.folder)
            node.path.unlink()
            for port in device.ports:
                port.network.ports.remove(port)
            for context in list(device.contexts) if device.profile.disassociates else ():
                context.events.post(0, Event.DEVICE_FATAL)
                context.close()

    @contextmanager
    def intercept(
        self, host: str, operation: str, error: int | None = None, **fields: int
    ) -> Iterator[list[Request]]:
        """Meanwhile such calls fail with `error`, or without one do not return. Gives them."""

        def matches(request: Request) -> bool:
            there = (request.session.device.host, request.operation) == (host, operation)
            return there and fields.items() <= request.fields.items()

        interception = Interception(matches, error)
        with self.lock:
            self._interceptions.append(interception)
        try:
            yield interception.caught
        finally:
            with self.lock:
                self._interceptions.remove(interception)
                for request in interception.caught if error is None else ():
                    self._later(0, partial(self._perform, request))

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        heappush(self._timers, (time.monotonic() + seconds, next(self._timer_order), action))
        if threading.current_thread() is not self._thread:
            os.write(self._wake_up, b"!")

    def _woken(self) -> None:
        os.read(self._woken_by, 4096)

    def _serve(self) -> None:
        while self._running:
            timeout = self._timers[0][0] - time.monotonic() if self._timers else None
            actions = [key.data for key, _ in self._selector.select(timeout)]
            with self.lock:
                while self._timers and self._timers[0][0] <= time.monotonic():
                    actions.append(heappop(self._timers)[2])
                for action in actions:
                    try:
                        action()
                    except Exception as crash:
                        self.crash = crash

    def _accept(self, device: Device) -> None:
        if device in self._nodes:
            session = Session(device, self._nodes[device].listener.accept()[0])
            reader = partial(self._read, session)
            self._selector.register(session.socket, selectors.EVENT_READ, reader)

    def _read(self, session: Session) -> None:
        text, descriptors, _, _ = socket.recv_fds(session.socket, MESSAGE_MAX, 2)
        if not text:
            self._selector.unregister(session.socket)
            session.socket.close()
            if session.context:
                session.context.close()
            return
        (operation, *words), *rows = (line.split() for line in text.decode().split("\n"))
        parsed: list[Fields] = [_parse(row) for row in rows]
        request = Request(
            session, operation, _parse(words), parsed, descriptors.pop(0), descriptors
        )
        self.calls[session.device.host, operation] += 1
        for interception in self._interceptions:
            if interception.matches(request):
                interception.caught.append(request)
                if interception.error is not None:
                    _answer(request, {"error": interception.error})
                return
        self._perform(request)

    def _perform(self, request: Request) -> None:
        reply: Reply = {"error": errno.EIO}
        try:
            reply = self._call(request)
        except NoNeighbour:
            self._later(NEIGHBOUR_TIMEOUT, partial(_answer, request, {"error": errno.ETIMEDOUT}))
            return
        except Refused as refusal:
            reply = {"error": refusal.errno, **refusal.fields}
        except Exception as crash:
            self.crash = crash
        _answer(request, reply)

    def _call(self, request: Request) -> Reply:
        session = request.session
        if request.operation == "get_context":
            credentials = session.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            pid = struct.unpack("iii", credentials)[0]
            # The process may have been killed since it asked.
            with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                session.context = Context(session.device, pid, request.descriptors[0])
                request.descriptors.clear()
                return None
        if not session.context or session.context.closed:
            raise Refused(errno.EIO)
        call = Call(
            self._fabric, session.context, request.fields, request.rows, request.descriptors
        )
        reply: Reply = getattr(call, request.operation)()
        return reply


def _answer(request: Request, reply: Reply) -> None:
    rows: list[Row] = [{}, *reply] if isinstance(reply, list) else [reply or {}]
    lines = (
        " ".join(f"{k}={v if isinstance(v, str) else int(v)}" for k, v in r.items()) for r in rows
    )
    # An empty message would read as the end of the file.
    with suppress(BrokenPipeError):
        os.write(request.reply_fd, ("reply " + "\n".join(lines)).encode())
    for fd in (request.reply_fd, *request.descriptors):
        os.close(fd)
