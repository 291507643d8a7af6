# SPDX-License-Identifier: BSD-2-Clause
"""Runs in a guest, and makes the TCP calls that a test names: a JSON line each, and its answer."""

import json
import socket
import struct
import sys

sockets: list[socket.socket] = []


def keep(new: socket.socket) -> int:
    new.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sockets.append(new)
    return len(sockets) - 1


def dial(ip: str, port: int) -> int:
    return keep(socket.create_connection((ip, port)))


def listen(port: int) -> int:
    return keep(socket.create_server(("", port)))


def accept(number: int) -> int:
    return keep(sockets[number].accept()[0])


def send(number: int, pieces: list[str]) -> None:
    for piece in pieces:
        sockets[number].sendall(bytes.fromhex(piece))


def read(number: int) -> str:
    """What a single read brings, which is how uDAPL reads. Empty at the end."""
    try:
        return sockets[number].recv(4096).hex()
    except ConnectionResetError:
        return ""


def close(number: int) -> None:
    sockets[number].close()


def reset(number: int) -> None:
    sockets[number].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    close(number)


def close_all() -> None:
    while sockets:
        sockets.pop().close()


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps({"event": name, "result": globals()[name](*arguments)}), flush=True)
