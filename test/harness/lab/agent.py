# SPDX-License-Identifier: BSD-2-Clause
"""The harness's end of the protocol that agent.c describes."""

import itertools
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .errors import LabError
from .waiting import TIMEOUT

CHUNK = 65536

Field = str | bytes | int
Listener = Callable[[str, int, bytes], None]


class Agent:
    """A connection to one host. `changed` guards all that the host's messages touch."""

    def __init__(self, name: str, connection: socket.socket) -> None:
        self.changed = threading.Condition()
        self.connected = True
        self._name = name
        self._socket = connection
        self._sending = threading.Lock()
        # Messages meant for an earlier run must match no request of this one.
        self._ids = itertools.count(time.monotonic_ns())
        self._replies: dict[int, tuple[int, bytes]] = {}
        self._listeners: dict[int, Listener] = {}
        self._socket.sendall(b" !\n")
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with suppress(OSError), self._socket.makefile("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # The first line may be the tail of an old one.
                    word, request, number, data = line.decode().split(" ")
                    self._deliver(word, int(request), int(number), bytes.fromhex(data))
        with self.changed:
            self.connected = False
            self.changed.notify_all()

    def _deliver(self, word: str, request: int, number: int, data: bytes) -> None:
        with self.changed:
            if word == "reply":
                self._replies[request] = (number, data)
            elif request in self._listeners:
                self._listeners[request](word, number, data)
            self.changed.notify_all()

    def call(
        self, word: str, *fields: Field, listener: Listener | None = None, timeout: float = TIMEOUT
    ) -> tuple[int, bytes]:
        """Returns the result and the data, or raises the host's errno as an OSError."""
        request = next(self._ids)
        if listener:
            self._listeners[request] = listener
        encoded = [(f if isinstance(f, bytes) else os.fsencode(str(f))).hex() for f in fields]
        with self._sending, suppress(OSError):
            self._socket.sendall(f"{word} {request} {' '.join(encoded)}\n".encode())
        with self.changed:
            self.changed.wait_for(lambda: request in self._replies or not self.connected, timeout)
            if request not in self._replies:
                state = "does not answer" if self.connected else "is down"
                self.connected = False
                raise LabError(f"host {self._name} {state}")
            result, data = self._replies.pop(request)
        if result < 0:
            raise OSError(-result, os.strerror(-result), f"{self._name}:{fields[0]!s}")
        return result, data

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._socket.close()
