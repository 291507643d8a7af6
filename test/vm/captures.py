# SPDX-License-Identifier: BSD-2-Clause
"""Makes packet captures, in a guest or from given bytes, and reads them with our dissector."""

import struct
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from xml.etree import ElementTree

from lab import CHECKOUT, Host, wait_until

DISSECTOR = CHECKOUT / "conf/wireshark/qplink.lua"
Q_KEY = int.from_bytes(b"QPLK", "big")
LAST_WORDS = "the-capture-ends-here"

# Values by their fields' names, without "qplink.". Those of a repeated field are joined by commas.
Fields = dict[str, str]


@dataclass
class Packet:
    """`frames` has the frames and TLS records that end in the packet, and `fields` everything."""

    fields: Fields
    frames: list[Fields]


@contextmanager
def capture(host: Host, peer: Host, path: Path) -> Iterator[None]:
    """Writes to `path` all that crosses the host's link meanwhile."""
    remote = f"/tmp/{path.name}"
    command = f"tcpdump -i eth0 -n -s 2000 -Z root -U --immediate-mode -w {remote}"
    with host.start(command, build=None) as tcpdump:
        tcpdump.expect_line("listening on eth0")
        yield
        # Packets are written in order, so once this one is in the file, all the others are.
        host.run(["bash", "-c", f"echo {LAST_WORDS} >/dev/udp/{peer.ip}/9"], build=None)
        wait_until(lambda: LAST_WORDS.encode() in host.read_bytes(remote), "the last packet")
        path.write_bytes(host.read_bytes(remote))
    host.remove(remote)


def _ethernet(protocol: int, payload: bytes) -> bytes:
    addresses = ip_address("192.0.2.1").packed + ip_address("192.0.2.2").packed
    header = struct.pack("!BxH4xBB2x", 0x45, 20 + len(payload), 64, protocol)
    return bytes(12) + b"\x08\x00" + header + addresses + payload


def stream(segments: Iterable[bytes], port: int = 7620, source_port: int = 40000) -> list[bytes]:
    """One direction of a TCP connection."""
    packets, sequence = [], 1
    for segment in segments:
        header = struct.pack("!HHIIBBH4x", source_port, port, sequence, 1, 0x50, 0x18, 65535)
        packets.append(_ethernet(6, header + segment))
        sequence += len(segment)
    return packets


def datagram(payload: bytes, q_key: int = Q_KEY) -> bytes:
    """A UD SEND over RoCE v2."""
    pad = -len(payload) % 4
    headers = struct.pack("!BBHIIII", 0x64, pad << 4, 0xFFFF, 17, 0, q_key, 18)
    roce = headers + payload + bytes(pad + 4)
    return _ethernet(17, struct.pack("!HHH2x", 50000, 4791, 8 + len(roce)) + roce)


def write(path: Path, packets: Iterable[bytes | tuple[bytes, int]]) -> Path:
    """A packet that comes with a number is captured only up to that many bytes."""
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1))
        for entry in packets:
            packet, kept = (entry, len(entry)) if isinstance(entry, bytes) else entry
            file.write(struct.pack("<8xII", kept, len(packet)) + packet[:kept])
    return path


def _note(fields: Fields, name: str, value: str) -> None:
    fields[name] = f"{fields[name]},{value}" if name in fields else value


def _packet(element: ElementTree.Element) -> Packet:
    packet = Packet({}, [])
    for field in element.iter("field"):
        name, value = field.get("name", ""), field.get("show", "")
        assert name != "_ws.lua.error", field.get("showname")
        # Later versions of Wireshark spell out what 4.0 prints as a number.
        value = {"True": "1", "False": "0"}.get(value, value)
        if name in ("qplink.length", "qplink.tls.type"):
            packet.frames.append({})
        _note(packet.fields, name.removeprefix("qplink."), value)
        if packet.frames and name.startswith("qplink."):
            _note(packet.frames[-1], name.removeprefix("qplink."), value)
    return packet


def tshark(path: Path, *options: str) -> str:
    """Runs without the user's own preferences and plugins."""
    argv = ["tshark", "-n", "-X", f"lua_script:{DISSECTOR}", "-r", str(path), *options]
    env = {"HOME": str(path.parent), "PATH": "/usr/bin:/bin"}
    done = subprocess.run(argv, env=env, capture_output=True, errors="replace", check=False)
    assert done.returncode == 0 and "Lua" not in done.stderr, done.stderr
    return done.stdout


def dissect(path: Path, *options: str) -> list[Packet]:
    """Fails if the dissector meets a Lua error in any packet."""
    document = ElementTree.fromstring(tshark(path, "-T", "pdml", *options))
    return [_packet(element) for element in document.iter("packet")]
