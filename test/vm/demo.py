# SPDX-License-Identifier: BSD-2-Clause
"""./run demo: connects a client that wants 16 READs in flight to a server that can take 2."""

import json
import os
import pwd
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from guests import open_pair
from lab import Event, LabError, Pair, Unmet, build_folder, together

SERVE = ["qplink", "serve", "demo", "--rd-in", "2", "--json"]
TIME_LIMIT = 120

# The events of the server, and those of the client.
Outcome = tuple[list[Event], list[Event]]


def ping(host: str) -> list[str]:
    return ["qplink", "ping", host, "demo", "--rd-out", "16", "--json"]


def announce(where: str, argv: list[str]) -> list[str]:
    print(f"{where}$ {' '.join(argv)}", flush=True)
    return argv


def on_pair(pair: Pair) -> Outcome:
    with pair.a.scope(), pair.b.scope():
        for host in pair:
            announce(host.ip, ["qplinkd"])
        together(pair.a.daemon, pair.b.daemon)
        server = pair.b.start(announce(pair.b.ip, SERVE), user="bob")
        server.expect("listening")
        client = pair.a.start(announce(pair.a.ip, ping(pair.b.ip)), user="alice")
        if client.wait(TIME_LIMIT) != 0:
            raise client.unmet("failed")
        server.expect("connected")
        return server.events, client.events


def on_guests() -> Outcome:
    with open_pair() as pair:
        return on_pair(pair)


class Program:
    """A program on this host. Its standard error is part of its output."""

    def __init__(self, argv: list[str], **options: Any) -> None:
        self.lines: list[str] = []
        self.name = " ".join(argv[:2])
        self.process = subprocess.Popen(
            announce("", argv),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            **options,
        )

    def _read(self) -> Iterator[str]:
        for line in self.process.stdout or ():
            self.lines.append(line.rstrip())
            yield line

    def _failure(self) -> Unmet:
        return Unmet("\n  ".join([f"{self.name} failed", *self.lines]))

    def wait_for(self, text: str) -> None:
        if not any(text in line for line in self._read()):
            raise self._failure()

    def finish(self) -> None:
        for _ in self._read():
            pass
        if self.process.wait() != 0:
            raise self._failure()

    def kill(self) -> None:
        with self.process:
            self.process.kill()

    def events(self) -> list[Event]:
        return [json.loads(line) for line in self.lines if line.startswith("{")]


@contextmanager
def installation() -> Iterator[dict[str, Any]]:
    """Installs into a temporary folder, and gives the options that run a program from there.

    Root runs the programs as nobody, who may be unable to read the build folder.
    """
    with tempfile.TemporaryDirectory(prefix="qplink-demo-") as name:
        folder = Path(name)
        make = ["make", "-C", str(build_folder()), "install-exec", f"DESTDIR={folder}"]
        made = subprocess.run(make, capture_output=True, errors="replace", umask=0o022)
        if made.returncode != 0:
            raise Unmet(f"cannot install into {folder}:\n{made.stderr}")
        (folder / "empty.conf").touch()
        (folder / "empty.conf").chmod(0o644)
        env = {
            "PATH": f"{folder}/usr/local/bin:{folder}/usr/local/sbin",
            "LD_LIBRARY_PATH": f"{folder}/usr/local/lib",
            "QPLINK_SOCKET": f"{folder}/qplinkd.sock",
        }
        options: dict[str, Any] = {"cwd": folder, "env": env}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
        yield options


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def time_is_up(*_: object) -> None:
    raise Unmet(f"no result within {TIME_LIMIT} s")


def on_this_host() -> Outcome:
    """The daemon has its own socket and loopback port, so it disturbs none that is installed."""
    with installation() as options, ExitStack() as stack:

        def start(argv: list[str]) -> Program:
            program = Program(argv, **options)
            stack.callback(program.kill)
            return program

        signal.signal(signal.SIGALRM, time_is_up)
        signal.alarm(TIME_LIMIT)
        network = ["-o", "network.listen=127.0.0.1", "-o", f"network.port={free_port()}"]
        start(["qplinkd", "-c", "empty.conf", *network]).wait_for(" ready on ")
        server = start(SERVE)
        server.wait_for('"listening"')
        client = start(ping("127.0.0.1"))
        client.finish()
        server.wait_for('"connected"')
    return server.events(), client.events()


def first(events: list[Event], kind: str) -> Event:
    for event in events:
        if event["event"] == kind:
            return event
    raise Unmet(f"no '{kind}' among the events {events}")


def depth(side: Event, key: str) -> str:
    asked = side.get(f"asked_{key}")
    return f"got {side[key]} " + ("(default)" if asked is None else f"(asked for {asked})")


def report(outcome: Outcome) -> None:
    server, client = (first(events, "connected") for events in outcome)
    moved = first(outcome[1], "round")
    rows = {
        "": ("client", "server"),
        "GID": (client["gid"], server["gid"]),
        "QP number": (client["qpn"], server["qpn"]),
        "Moved to RTS by": (client["driven_by"], server["driven_by"]),
        "MTU": (client["mtu"], server["mtu"]),
        "rd_out, READs it issues": (depth(client, "rd_out"), depth(server, "rd_out")),
        "rd_in, READs it serves": (depth(client, "rd_in"), depth(server, "rd_in")),
    }
    width = max(len(str(left)) for left, _ in rows.values())
    print()
    for label, (left, right) in rows.items():
        print(f"{label:<26}{left!s:<{width}}   {right}")
    if not 0 < client["rd_out"] <= server["rd_in"]:
        raise Unmet("the client's rd_out does not fit the server's rd_in")
    print(
        f"\nThe client's read depth was clamped to {client['rd_out']}, which the server can serve."
        f"\n{moved['size']} bytes went by SEND, RDMA WRITE and RDMA READ, and each was checked."
    )


def main(place: str) -> int:
    # As an exception, a signal unwinds the stack and so ends all that was started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        report({"here": on_this_host, "guests": on_guests}[place]())
    except (LabError, Unmet, OSError) as error:
        print(f"demo: {error}", file=sys.stderr)
        if place == "here":
            print("demo: './run demo --guests' needs no RDMA device", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
